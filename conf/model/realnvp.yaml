# @package _global_
family: flow
size: 3
lr:
  level: 0.005
steps: 4000
model:
  _target_: gensweep.models.flows.RealNVP
  width: null  # By default, those of `size`.
  couplings: null
  optimizer: ${optimizer}
  schedule: ${recipe.schedule}
  activation: ${recipe.flow.activation}
  gain: ${recipe.flow.gain}
  average: ${recipe.flow.average}
  clip: ${recipe.flow.clip}
  keep_best: ${recipe.flow.keep_best}
  identity_start: ${recipe.flow.identity_start}
  shuffle: ${recipe.flow.shuffle}
