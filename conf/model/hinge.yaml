# @package _global_
defaults:
  - gan

model:
  objective:
    _target_: gensweep.models.objectives.Hinge
