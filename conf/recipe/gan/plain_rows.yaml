# @package _global_
size: 4
steps: 45000
model:
  latent: half
  components: 0
  clusters: 0
  full_covariance: false
  entropy_bonus: 0
  skip: false
  fourier_features: 0
  activation: leaky_relu
  gain: 1
  centred_noise: false
  average: 0
  critic_steps: 1
  instance_noise: 0
  noise_floor: 0
  slope_penalty: 0
