# @package _global_
# Gürsu 2023, section 4.2: 5,190 runs.
defaults:
  - override /score: thesis

epochs: 5000
trainer:
  keep_optimizers: false  # They would triple the files.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: gmm,gmm_high,blobs,blobs_high,uniform,circles,circles_high,moons,moons_high,t_mixture
      lr.level: 0.01,0.001,0.0001
    grids:
      - model: gan
        size: range(1,12)
        lr.ratio: "1:1,1:2,1:3,1:4,1:5,2:2,2:3,2:4,2:5,3:3,3:4,3:5,4:4,4:5,5:5"
      - model: realnvp
        size: range(1,9)
