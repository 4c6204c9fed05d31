# @package _global_
# Dutta, Chakrabarty and Das 2024: its four tasks and three models, under its set-up and under ours.
defaults:
  - override /dataset: normal

dataset:
  rows: 4000
  seed: ${seed}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      setup: paper,ours
      model: gan,wgan,lsgan
    grids:  # Each task has its own seeds: after scaling, the tasks would otherwise repeat each other.
      - {model.noise: uniform, dataset.mean: 0, dataset.std: 1, seed: "range(0,20)"}
      - {model.noise: normal, dataset.mean: -200, dataset.std: 1, seed: "range(20,40)"}
      - {model.noise: normal, dataset.mean: -200, dataset.std: 5, seed: "range(40,60)"}
      - {model.noise: uniform, dataset.mean: -200, dataset.std: 1, seed: "range(60,80)"}
