# Set through model.*, which the discriminator and the flows share. oc.select gives null in a family without them.
_target_: gensweep.networks.mlp.Generator
hidden: ${oc.select:model.generator}
mirrored: ${oc.select:model.mirrored}
activation: ${oc.select:model.activation}
output: ${oc.select:model.output}
skip: ${oc.select:model.skip}
gain: ${oc.select:model.gain}
dropout: ${oc.select:model.dropout}
