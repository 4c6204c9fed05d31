# @package _global_
# Every cell of Tables 4.8-4.11, with fewer rates and steps.
defaults:
  - thesis_2d_quick

hydra:
  sweeper:
    params:
      dataset: gmm,gmm_high,blobs,blobs_high,uniform,circles,circles_high,moons,moons_high
      dataset.dim: 4
