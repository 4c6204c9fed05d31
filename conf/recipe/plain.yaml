# Only what the papers describe. Where they are silent, PyTorch's defaults.
scaling: none
betas: [0.9, 0.999]
schedule: constant
gan:
  latent: half
  activation: leaky_relu
  gain: 1
  centred_noise: false
  average: 0
  critic_steps: 1
  instance_noise: 0
  slope_penalty: 0
wgan:
  critic_steps: 5
  slope_penalty: 0
  weight_clip: 0.2
flow:
  activation: leaky_relu
  gain: 1
  identity_start: false
  shuffle: false
  average: 0
  clip: null
  keep_best: false
