# For images. Its width is that of `size`.
_target_: gensweep.networks.conv.Discriminator
width: null
