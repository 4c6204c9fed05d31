"""The usual way: one Lightning fit for each run, with `nn.Linear`, a `DataLoader` and `self.log`."""

import logging
import time
import warnings
from itertools import pairwise

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.loggers import TensorBoardLogger
from torch import nn
from torch.nn.functional import softplus
from torch.utils.data import DataLoader, RandomSampler, TensorDataset


def mlp(widths):
    layers = [module for pair in pairwise(widths) for module in (nn.Linear(*pair), nn.LeakyReLU(0.2))]
    return nn.Sequential(*layers[:-1])


class Timed(LightningModule):
    def on_train_batch_start(self, batch, batch_idx):
        if batch_idx == 1:
            self.started = time.perf_counter()

    def on_train_end(self):
        self.seconds = time.perf_counter() - self.started


class GAN(Timed):
    def __init__(self, generator, discriminator, rates):
        super().__init__()
        self.automatic_optimization = False
        self.generator, self.discriminator = mlp(generator), mlp(discriminator)
        self.latent, self.rates = generator[0], rates

    def configure_optimizers(self):
        networks = self.generator, self.discriminator
        return [torch.optim.Adam(net.parameters(), rate) for net, rate in zip(networks, self.rates, strict=True)]

    def descend(self, optimizer, name, loss):
        optimizer.zero_grad()
        self.manual_backward(loss)
        optimizer.step()
        self.log(name, loss)

    def training_step(self, batch):
        (real,), (generator, discriminator) = batch, self.optimizers()
        fake = self.generator(torch.randn(len(real), self.latent))
        loss = softplus(-self.discriminator(real)).mean() + softplus(self.discriminator(fake.detach())).mean()
        self.descend(discriminator, "discriminator", loss)
        self.descend(generator, "generator", softplus(-self.discriminator(fake)).mean())


class RealNVP(Timed):
    def __init__(self, widths, couplings, rate):
        super().__init__()
        self.s, self.t = (nn.ModuleList(mlp(widths) for _ in range(couplings)) for _ in range(2))
        self.bounds, self.rate = nn.Parameter(torch.ones(couplings)), rate

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.rate)

    def training_step(self, batch):
        given, changed, log_determinant = batch[0][:, ::2], batch[0][:, 1::2], 0
        for s, t, bound in zip(self.s, self.t, self.bounds, strict=True):
            log_scale = bound * s(given).tanh()
            given, changed = changed * log_scale.exp() + t(given), given
            log_determinant = log_determinant + log_scale.sum(dim=1)
        loss = ((given.square() + changed.square()).sum(dim=1) / 2 - log_determinant).mean()
        self.log("loss", loss)
        return loss


def fit(model, rows, steps, folder):
    """Return the steady steps a second."""
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    data = TensorDataset(torch.as_tensor(rows).float())
    loader = DataLoader(data, 256, sampler=RandomSampler(data, True, 256 * steps))
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "enable_checkpointing": False}
    Trainer(accelerator="cpu", max_epochs=1, logger=TensorBoardLogger(folder), **quiet).fit(model, loader)
    return (steps - 1) / model.seconds


def generator(latent, shape):
    """The thesis's smallest GAN, as a user would hand it to gensweep."""
    return mlp([latent, 7, 13, 7, *shape])


def discriminator(shape):
    return mlp([*shape, 11, 29, 11, 1])
