# @package _global_
# 100 Gaussians at (0, ..., 9)².
dataset:
  _target_: gensweep.data.synthetic.grid
  side: 10
  spacing: 1
  start: 0
  std: 0.03
  rows: 10000
  seed: 0
metrics:
  modes:
    _target_: gensweep.metrics.modes.mode_scores
