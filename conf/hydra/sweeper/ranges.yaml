# Hydra's Optuna sweeper, in batches that fill stacks. It needs the extra `optuna`.
defaults:
  - optuna

n_trials: 48
n_jobs: 16
direction: ${monitor.mode}imize
sampler:
  seed: 0  # So that a resumed search asks for the same runs.
