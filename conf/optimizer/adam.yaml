_target_: gensweep.stack.optimizers.Adam
_partial_: true
betas: ${oc.select:recipe.${family}.betas,${recipe.betas}}
eps: 1.0e-8
