# @package _global_
# The 2D grid of Lin et al. 2018: 25 Gaussians at (-4, -2, 0, 2, 4)².
dataset:
  _target_: gensweep.data.synthetic.grid
  side: 5
  spacing: 2
  start: -4
  std: 0.05
  rows: 10000
  seed: 0
metrics:
  modes:
    _target_: gensweep.metrics.modes.mode_scores
