# @package _global_
defaults:
  - gan

model:
  objective:
    _target_: gensweep.models.objectives.Wasserstein
  critic_steps: ${recipe.wgan.critic_steps}
  slope_penalty: ${recipe.wgan.slope_penalty}
  weight_clip: ${recipe.wgan.weight_clip}
