# @package _global_
size: 4
steps: 45000
betas: [0.0, 0.9]
model:
  latent: auto
  activation: leaky_relu
  gain: 2
  centred_noise: true
  average: 0.05
  critic_steps: 3
  instance_noise: 1
  slope_penalty: 0
