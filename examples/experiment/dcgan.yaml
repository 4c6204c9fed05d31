# @package _global_
defaults:
  - override /generator: dcgan
  - override /discriminator: dcgan

steps: 2000
batch_size: 64
lr:
  level: 0.002
  ratio: "1:1"
model:
  latent: 64
  instance_noise: 0
  slope_penalty: 0  # Spectral norm takes its place.
