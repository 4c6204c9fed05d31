# @package _global_
defaults:
  - realnvp

steps: 2000
model:
  _target_: gensweep.models.spline.model.Spline
  bins: null
