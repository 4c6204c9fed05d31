_target_: examples.vae.VAE
latent: 2
width: 64
