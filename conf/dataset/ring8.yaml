# @package _global_
# The 2D ring of Lin et al. 2018: 8 Gaussians on the unit circle.
dataset:
  _target_: gensweep.data.synthetic.ring
  modes: 8
  radius: 1
  std: 0.01
  rows: 10000
  seed: 0
metrics:
  modes:
    _target_: gensweep.metrics.modes.mode_scores
