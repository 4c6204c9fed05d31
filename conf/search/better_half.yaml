# One round, for a few settings that are all plausible.
trials: [0.15]
keep: [0.5]
