# @package _global_
# Gürsu 2023, section 4.4: 1,038 runs.
defaults:
  - thesis_2d
  - override /dataset: mnist16

hydra:
  sweeper:
    params:
      dataset: mnist16,mnist28
    grids:
      - model: gan
        size: range(1,11)
        model.latent: 128
        lr.ratio: &ratios "1:1,1:2,1:3,1:4,1:5,2:2,2:3,2:4,2:5,3:3,3:4,3:5,4:4,4:5,5:5"
      - model: gan
        size: 11
        model.latent: 128
        model.mirrored: false  # As the parameter count of Table 4.12 implies.
        lr.ratio: *ratios
      - model: realnvp
        size: range(1,9)
