# @package _global_
# Every cell of Tables 4.12-4.15, with one rate and fewer steps.
defaults:
  - override /score: thesis

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: mnist16,mnist28
      batch_size: 128
      trainer.checks: 4
    grids:
      - {model: gan, size: "4,6,8,10", model.latent: 128, lr.level: 0.001, steps: 5000}
      - {model: gan, size: 11, model.latent: 128, model.mirrored: false, lr.level: 0.0005, batch_size: 64, steps: 6000}
      - {model: realnvp, size: "3,4", lr.level: 0.003, steps: 3000}
      - {model: realnvp, size: 5, lr.level: 0.002, steps: 1500}
      - {model: realnvp, size: "6,7", lr.level: 0.001, steps: 400}
