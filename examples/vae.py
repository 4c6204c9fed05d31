"""A variational autoencoder (Kingma and Welling 2014), as a plain LightningModule.

gensweep train -m --config-dir examples model=vae dataset=moons seed=0,1,2
"""

import math

import torch
from pytorch_lightning import LightningModule
from torch import nn
from torch.distributions import Normal, kl_divergence


def gaussian_network(inputs, width, outputs):
    return nn.Sequential(
        nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 2 * outputs)
    )


def gaussian(output):
    mean, log_sd = output.chunk(2, dim=-1)
    return Normal(mean, log_sd.exp() + 1e-3, validate_args=False)


class VAE(LightningModule):
    def __init__(self, shape, lr, latent=2, width=64):
        super().__init__()
        self.save_hyperparameters()
        self.encoder = gaussian_network(math.prod(shape), width, latent)
        self.decoder = gaussian_network(latent, width, math.prod(shape))

    def training_step(self, x):
        posterior = gaussian(self.encoder(x.flatten(1)))
        reconstruction = gaussian(self.decoder(posterior.rsample())).log_prob(x.flatten(1)).sum(dim=1).mean()
        rate = kl_divergence(posterior, Normal(0.0, 1.0)).sum(dim=1).mean()
        self.log("rate", rate)
        return rate - reconstruction

    def sample(self, n):
        z = torch.randn(n, self.hparams.latent, device=self.device)
        return gaussian(self.decoder(z)).sample().view(n, *self.hparams.shape)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), self.hparams.lr)
        decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.trainer.estimated_stepping_batches)
        return [optimizer], [{"scheduler": decay, "interval": "step"}]
