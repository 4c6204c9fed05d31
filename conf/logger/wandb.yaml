# Needs `pip install wandb`.
wandb:
  _target_: pytorch_lightning.loggers.WandbLogger
  project: gensweep
  offline: false
