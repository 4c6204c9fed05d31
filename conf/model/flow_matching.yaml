# @package _global_
defaults:
  - /recipe/flow_matching: ${recipe}
  - _self_

size: 4
lr:
  level: 0.005
steps: 10000
model:
  _target_: gensweep.models.flow_matching.model.FlowMatching
  hidden: null  # By default, those of `size`.
  octaves: auto  # 5, or 0 for more than 32 columns.
  solver_steps: 12
  optimizer: ${optimizer}
  schedule: ${recipe.schedule}
