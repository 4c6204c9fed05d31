# @package _global_
defaults:
  - override /domain: images
  - override /generator: conv
  - override /discriminator: conv

dataset:
  _target_: gensweep.data.mnist.fashion
  root: null  # The folder that holds FashionMNIST/raw, or its four archives. By default they are downloaded to the cache.
