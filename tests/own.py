"""A researcher's own code, as it might really be written. It does not import gensweep."""

import math
from typing import TYPE_CHECKING

import torch
from pytorch_lightning import Callback, LightningModule
from torch import nn

if TYPE_CHECKING:
    from collections.abc import Sequence


def perceptron(inputs, outputs, *middle):
    return nn.Sequential(nn.Linear(inputs, 8), *middle, nn.Tanh(), nn.Linear(8, outputs))


def generator(latent: int, shape: Sequence[int]):
    return perceptron(latent, shape[0])


def normalised_generator(latent, shape):
    return perceptron(latent, shape[0], nn.BatchNorm1d(8))


class Discriminator(nn.Module):
    def __init__(self, shape, extra=None):
        super().__init__()
        self.extra, self.calls = extra, 0
        self.layers = perceptron(shape[0], 1, *[nn.Dropout(0.3)] * (extra == "dropout"))
        self.projection = torch.randn(shape[0], shape[0]) if extra == "unregistered" else torch.eye(shape[0])
        if extra == "spectral":
            nn.utils.parametrizations.spectral_norm(self.layers[0])
        if extra == "spare":
            self.spare, self.frozen = nn.Parameter(torch.ones(3)), nn.Parameter(torch.ones(2), requires_grad=False)
        if extra == "broken":
            len(5)

    def forward(self, x):
        if self.extra == "branching" and x.abs().max() > 1e6:
            x = x.clamp(-1e6, 1e6)
        return self.layers(x @ self.projection.to(x))


class Gaussian(LightningModule):
    def __init__(self, shape, optimizer=torch.optim.Adam, spare=False, stops=False):
        super().__init__()
        self.save_hyperparameters()
        self.mean, self.log_sd = nn.Parameter(torch.ones(shape)), nn.Parameter(torch.ones(shape))
        self.spare = nn.Parameter(torch.ones(1)) if spare else None

    def log_prob(self, x):
        z = (x - self.mean) / self.log_sd.exp()
        return -(z.square() / 2 + self.log_sd + math.log(2 * math.pi) / 2).sum(dim=1)

    def training_step(self, batch, batch_idx):
        if self.hparams.stops:
            breakpoint()
        self.logger.experiment.add_scalar("own/rows", len(batch), self.global_step)
        return -self.log_prob(batch).mean()

    def validation_step(self, batch):
        self.log("val_loss", -self.log_prob(batch).mean())

    def sample(self, n):
        return self.mean + self.log_sd.exp() * torch.randn(n, *self.mean.shape)

    def configure_optimizers(self):
        return self.hparams.optimizer([self.mean, self.log_sd])


class Counter(Callback):
    def __init__(self, path):
        self.path, self.steps = path, []

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.steps.append(trainer.global_step)

    def on_train_end(self, trainer, module):
        torch.save((self.steps, sorted(trainer.callback_metrics)), self.path)


def held_out(rows, log_prob, settings):
    return {"nats": log_prob(rows).mean(), "noise": settings["noise"], "first": rows[0, 0]}


def width(draw):
    return draw(500).std()


def old_style(dataset, draw):
    return {"first_of_test": dataset.test[0, 0]}


def broken(draw):
    return {}["nothing"]


def squashed(latent, shape):
    return nn.Sequential(nn.Linear(latent, 1), nn.Sigmoid(), nn.Flatten(0))
