# @package _global_
defaults:
  - override /domain: images

dataset:
  _target_: gensweep.data.mnist.mnist
  side: 28
  root: null  # The folder that holds MNIST/raw. By default it is downloaded to the cache.
