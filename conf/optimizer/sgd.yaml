_target_: gensweep.stack.optimizers.SGD
_partial_: true
momentum: 0
