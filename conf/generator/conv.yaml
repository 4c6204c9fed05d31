# For images. Its width is that of `size`.
_target_: gensweep.networks.conv.Generator
width: null
