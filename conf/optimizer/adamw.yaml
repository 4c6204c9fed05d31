_target_: torch.optim.AdamW
_partial_: true
betas: ${betas}
eps: 1.0e-8
weight_decay: 0.01
