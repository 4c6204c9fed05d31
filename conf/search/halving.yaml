# Short trials pick the settings that are trained in full. docs/sweeps.md describes it.
trials: [0.03, 0.15]  # Each round's length, as a share of the run's steps.
keep: [0.13, 0.04]  # The share of the grid's settings that is left after it.
