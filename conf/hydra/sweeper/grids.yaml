_target_: hydra_plugins.gensweep_stacks.GridSweeper
params: null
grids: []  # The sweep is their union. Each is crossed with params.
