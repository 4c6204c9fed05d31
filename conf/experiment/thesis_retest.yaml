# @package _global_
# The findings of sections 4.2 and 4.3 again: equal steps, searched rates and five seeds. See docs/thesis.md.
defaults:
  - override /score: thesis
  - override /search: better_half

steps: 4500
score:
  redraws: 2
trainer:
  checks: 0
  keep_optimizers: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(0,5)
    grids:
      - &gan
        model: gan
        size: range(1,7)
        lr.level: 0.005,0.002,0.0008,0.0003
        dataset: &planar gmm,gmm_high,blobs,blobs_high,uniform,circles,circles_high,moons,moons_high,t_mixture
      - &realnvp {model: realnvp, size: "range(1,5)", lr.level: "0.03,0.01,0.003,0.001", dataset: *planar}
      - {<<: *gan, dataset: &lifted "gmm,gmm_high,blobs,blobs_high,uniform,circles,circles_high,moons,moons_high", dataset.dim: 4}
      - {<<: *realnvp, dataset: *lifted, dataset.dim: 4}
