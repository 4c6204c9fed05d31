# The best that we know. docs/settings.md says what each ingredient does.
scaling: auto
betas: [0.9, 0.99]
schedule: cosine
gan:
  betas: [0.0, 0.9]
  latent: auto
  activation: leaky_relu
  gain: 2
  centred_noise: true
  average: 0.05
  critic_steps: 3
  instance_noise: 1
  slope_penalty: 0
images:  # In place of a GAN's other defaults.
  size: 7  # The even sizes are deep and narrow, and collapse.
  steps: 6000
  activation: silu
  gain: 3
  critic_steps: 1
  slope_penalty: 1
wgan:
  critic_steps: 3
  slope_penalty: 1
  weight_clip: 0
flow:
  activation: silu
  gain: 2.8
  identity_start: true
  shuffle: true
  average: 0.01
  clip: 5
  keep_best: true
