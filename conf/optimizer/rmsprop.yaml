_target_: torch.optim.RMSprop
_partial_: true
alpha: 0.99
eps: 1.0e-8
