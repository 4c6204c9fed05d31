# @package _global_
size: 3
lr:
  level: 0.005
steps: 6000
batch_size: 32
scaling: pixels  # It has its own map from the 256 levels.
model:
  _target_: gensweep.models.realnvp_conv.ConvRealNVP
  width: null  # By default, those of `size`.
  couplings: null
  optimizer: ${optimizer}
  schedule: ${recipe.schedule}
  clip: 1
