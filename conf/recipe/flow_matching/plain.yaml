# @package _global_
model:
  activation: leaky_relu
  gain: 1
  average: 0
  clip: null
  keep_best: false
