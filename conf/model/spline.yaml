# @package _global_
defaults:
  - realnvp

steps: 2000
model:
  _target_: gensweep.models.flows.Spline
  bins: null
