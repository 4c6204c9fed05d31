# Set through model.*, which the generator and the flows share. oc.select gives null in a family without them.
_target_: gensweep.networks.mlp.Discriminator
hidden: ${oc.select:model.discriminator}
mirrored: ${oc.select:model.mirrored}
activation: ${oc.select:model.discriminator_activation}
gain: ${oc.select:model.gain}
dropout: ${oc.select:model.dropout}
