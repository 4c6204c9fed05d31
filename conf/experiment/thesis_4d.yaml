# @package _global_
# Gürsu 2023, section 4.3: 4,671 runs.
defaults:
  - thesis_2d

hydra:
  sweeper:
    params:
      dataset: gmm,gmm_high,blobs,blobs_high,uniform,circles,circles_high,moons,moons_high
      dataset.dim: 4
