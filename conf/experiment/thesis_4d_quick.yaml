# @package _global_
# Every cell of Tables 4.8-4.11, with fewer rates and steps.
defaults:
  - thesis_2d_quick

hydra:
  sweeper:
    params:
      dataset: gmm,gmm_high,blobs,blobs_high,uniform,circles,circles_high,moons,moons_high
      dataset.dim: 4
    grids:
      - {model: gan, size: 2, lr.level: 0.001, lr.ratio: "1:3,2:3", steps: 12000}
      - {model: gan, size: 3}  # The default, which those tables lack.
      - {model: gan, size: 4, lr.level: 0.001, lr.ratio: "1:3", steps: 30000}
      - {model: gan, size: 6, lr.level: 0.0005, lr.ratio: "1:3", steps: 6000}
      - {model: gan, size: 8, lr.level: 0.0003, lr.ratio: "1:3", steps: 2100}
      - {model: gan, size: 10, lr.level: 0.0003, lr.ratio: "1:3", steps: 900}
      - {model: realnvp, size: "1,2", lr.level: 0.01, steps: 3000}
      - {model: realnvp, size: 3, lr.level: 0.01, steps: 5000}
      - {model: realnvp, size: 4, lr.level: 0.003, steps: 2000}
      - {model: realnvp, size: 5, lr.level: 0.001, steps: 300}
