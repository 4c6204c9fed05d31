# @package _global_
# The GAN of Dutta, Chakrabarty and Das 2024. Where the paper is silent, the values of its authors' public code.
defaults:
  - override /recipe: plain
  - override /optimizer@discriminator_optimizer: sgd

label: paper
batch_size: 50
steps: 16000  # 200 epochs of 4,000 rows.
lr:
  level: 0.001
  ratio: "1:1"
model:
  generator: [4, 4]
  discriminator: [4, 4]
  mirrored: false
  latent: 1
  output: tanh
  dropout: 0.5
