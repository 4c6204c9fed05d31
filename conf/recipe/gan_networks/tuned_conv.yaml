# @package _global_
size: 3
steps: 6000
batch_size: 64
lr:
  level: 0.005
  ratio: "1:1"
betas: [0.0, 0.99]
model:
  latent: 64
  clusters: auto
  average: 0.02
  instance_noise: 0
  slope_penalty: 0  # The discriminator has spectral norm.
