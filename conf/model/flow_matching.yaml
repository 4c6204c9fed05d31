# @package _global_
family: flow
size: 4
lr:
  level: 0.005
steps: 10000
model:
  _target_: gensweep.models.flow_matching.FlowMatching
  hidden: null  # By default, those of `size`.
  octaves: auto  # 5, or 0 for more than 32 columns.
  solver_steps: 12
  optimizer: ${optimizer}
  schedule: ${recipe.schedule}
  activation: ${recipe.flow.activation}
  gain: ${recipe.flow.gain}
  average: ${recipe.flow.average}
  clip: ${recipe.flow.clip}
  keep_best: ${recipe.flow.keep_best}
