# @package _global_
size: 2
model:
  _target_: gensweep.models.trees.model.Trees
  # By default, those of `size`.
  rows: null  # The most training rows that it learns from.
  rate: null
  leaves: null
  rounds: null
  regrow: null
  network_steps: null
