# @package _global_
model:
  critic_steps: 5
  weight_clip: 0.2
