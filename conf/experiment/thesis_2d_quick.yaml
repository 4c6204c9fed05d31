# @package _global_
# Every cell of Tables 4.4-4.7, with fewer rates and steps.
defaults:
  - override /score: thesis

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: gmm,gmm_high,blobs,blobs_high,uniform,circles,circles_high,moons,moons_high,t_mixture
    grids:
      - {model: gan, size: 2, lr.level: "0.001,0.0003", lr.ratio: "1:3,2:3", steps: 15000}
      - {model: gan, size: 3}  # The default, which those tables lack.
      - {model: gan, size: 4, lr.level: 0.001, lr.ratio: "1:5,2:3"}  # The recipe's steps.
      - {model: gan, size: 6, lr.level: 0.0005, lr.ratio: "1:5", steps: 6000}
      - {model: gan, size: 8, lr.level: 0.0003, lr.ratio: "1:3", steps: 3000}
      - {model: gan, size: 10, lr.level: 0.0003, lr.ratio: "1:3", steps: 1500}
      - {model: realnvp, size: "1,2", lr.level: "0.01,0.003", steps: 4000}
      - {model: realnvp, size: 3, lr.level: 0.01, steps: 6000}
      - {model: realnvp, size: 4, lr.level: 0.003, steps: 3000}
      - {model: realnvp, size: 5, lr.level: 0.001, steps: 600}
