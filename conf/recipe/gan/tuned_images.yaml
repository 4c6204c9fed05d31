# @package _global_
size: 7  # The even sizes are deep and narrow, and collapse.
steps: 6000
betas: [0.0, 0.9]
model:
  latent: auto
  components: 0
  clusters: 0
  full_covariance: false
  entropy_bonus: 0
  skip: false
  fourier_features: 0
  activation: silu
  gain: 3
  centred_noise: true
  average: 0.05
  critic_steps: 1
  instance_noise: 1
  noise_floor: 0
  slope_penalty: 1
