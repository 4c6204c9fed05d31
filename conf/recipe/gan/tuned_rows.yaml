# @package _global_
size: 3
steps: ${oc.select:recipe.steps.${generator._target_},45000}  # Without the learned mixture, modes are slow to form.
recipe:
  steps: {gensweep: {networks: {mlp: {Generator: 9000}}}}
betas: [0.0, 0.99]
model:
  latent: auto
  components: auto
  entropy_bonus: 1
  skip: true
  fourier_features: auto
  activation: leaky_relu
  gain: 2
  centred_noise: true
  average: 0.05
  critic_steps: 3
  instance_noise: 1
  slope_penalty: 0
