_target_: examples.dcgan.Discriminator
width: 32
dropout: 0.1
