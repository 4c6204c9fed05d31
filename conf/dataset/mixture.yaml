# @package _global_
# Any isotropic Gaussians. std and weights are one number, or one for each centre.
dataset:
  _target_: gensweep.data.synthetic.mixture
  centres: [[0, 0], [4, 1], [1, 5]]
  std: 0.1
  weights: 1
  rows: 10000
  seed: 0
metrics:
  modes:
    _target_: gensweep.metrics.modes.mode_scores
