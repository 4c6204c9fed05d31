# @package _global_
size: 3
steps: auto
betas: [0.0, 0.99]
model:
  latent: auto
  components: auto
  clusters: 0
  full_covariance: auto
  entropy_bonus: 1
  skip: true
  fourier_features: auto
  activation: leaky_relu
  gain: 2
  centred_noise: true
  average: 0.05
  critic_steps: 3
  instance_noise: 1
  noise_floor: 1
  slope_penalty: 0
