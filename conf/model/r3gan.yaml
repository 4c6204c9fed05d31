# @package _global_
defaults:
  - gan

model:
  objective:
    _target_: gensweep.models.objectives.Relativistic
  r1: 0.1
  r2: ${model.r1}
  slope_penalty: 0
