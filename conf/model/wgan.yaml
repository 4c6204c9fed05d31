# @package _global_
defaults:
  - gan
  - /recipe/wgan: ${recipe}
  - _self_

model:
  objective:
    _target_: gensweep.models.objectives.Wasserstein
