_target_: torch.optim.Adam
_partial_: true
betas: ${betas}
eps: 1.0e-8
