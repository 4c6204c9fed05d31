early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val_kl
  patience: 50  # Epochs.
