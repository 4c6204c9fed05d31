# docs/settings.md describes every setting.
defaults:
  - _self_
  - recipe: tuned
  - model: gan
  - dataset: blobs
  - optimizer: adam
  - optimizer@generator_optimizer: null
  - optimizer@discriminator_optimizer: null
  - score: default
  - trainer: default
  - setup: null
  - experiment: null
  - override hydra/sweeper: grids
  - override hydra/launcher: stacks
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# Each model's file gives its own defaults for size, lr.level and steps.
size: 1
lr:
  level: 0.001
  ratio: "1:3"
steps: 2000
epochs: null  # If given, it takes the place of steps.
batch_size: 256
seed: 0
scaling: ${recipe.scaling}
metrics: {}  # Further scores, each a _target_.
label: null  # Names a variant in reports.

# Set by the model's and the dataset's files, to say which sections of the recipe apply.
family: other
domain: rows

workers: null  # One for each core.
dry_run: false

hydra:
  job:
    name: gensweep
    chdir: false
  output_subdir: null
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
    subdir: .
