# Only what the papers describe. Where they are silent, PyTorch's defaults. Each family's part is in its folder here.
scaling: none
betas: [0.9, 0.999]
schedule: constant
