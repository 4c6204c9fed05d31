# @package _global_
defaults:
  - override /domain: images
  - override /generator: conv
  - override /discriminator: conv

dataset:
  _target_: gensweep.data.images.images
  path: null
  side: 32
  colour: auto  # Grey if every picture is.
  seed: 0  # Of the split.
