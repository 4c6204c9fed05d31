# @package _global_
size: 3
steps: 6000
batch_size: 64
model:
  latent: 64
