# docs/settings.md describes every setting.
defaults:
  - _self_
  - model: gan
  # A model's file takes in its part of the recipe by these two, and Hydra lets it see only the groups below it.
  - recipe: tuned
  - domain: rows  # A dataset of images sets this.
  - generator: mlp
  - discriminator: mlp
  - dataset: blobs
  - optimizer: adam
  - optimizer@generator_optimizer: null
  - optimizer@discriminator_optimizer: null
  - score: default
  - search: grid
  - trainer: default
  - callbacks: null
  - logger: null
  - setup: null
  - experiment: null
  - debug: null
  - override hydra/sweeper: grids
  - override hydra/launcher: stacks
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - override hydra/help: examples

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
betas: ${recipe.betas}  # Adam's.
conditional: false  # Train on the dataset's labels.
ckpt_path: null  # A finished run, whose networks and optimizers this one starts from.

metrics: {}  # Further scores, each a _target_.
monitor:  # Runs are ranked by this score on validation rows.
  metric: auto  # kl; for images, a Fréchet distance.
  mode: min
callbacks: {}
logger: {}
label: null  # Names a variant in reports.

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
