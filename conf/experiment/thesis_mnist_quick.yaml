# @package _global_
# Every cell of Tables 4.12-4.15, with one rate and fewer steps.
defaults:
  - override /dataset: mnist16
  - override /score: thesis

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: mnist16,mnist28
      batch_size: 128
      trainer.checks: 4
    grids:
      # These deep and narrow generators fit badly, and with SiLU worse.
      - {model: gan, size: "4,6,8,10", model.latent: 128, model.activation: leaky_relu, model.gain: 2.45, batch_size: 64, steps: 5000}
      - {model: gan, size: 11, model.latent: 128, model.mirrored: false, lr.level: 0.0003, model.gain: 2, batch_size: 64, steps: 4000}
      - {model: realnvp, size: 3, lr.level: 0.003, steps: 2000}
      - {model: realnvp, size: 4, lr.level: 0.003, steps: 4000}
      - {model: realnvp, size: 5, lr.level: 0.002, steps: 600}
      - {model: realnvp, size: "6,7", lr.level: 0.001, steps: 200}
