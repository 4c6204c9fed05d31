_target_: examples.dcgan.Generator
width: 32
