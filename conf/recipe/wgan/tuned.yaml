# @package _global_
model:
  critic_steps: 3
  slope_penalty: 1
