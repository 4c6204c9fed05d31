# @package _global_
model:
  activation: silu
  gain: 2.8
  average: 0.01
  clip: 5
  keep_best: true
