# @package _global_
defaults:
  - /recipe/flow: ${recipe}
  - _self_

size: 3
lr:
  level: 0.005
steps: 4000
model:
  _target_: gensweep.models.realnvp.model.RealNVP
  width: null  # By default, those of `size`.
  couplings: null
  optimizer: ${optimizer}
  schedule: ${recipe.schedule}
