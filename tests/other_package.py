"""A user's code written against the package `lightning`, and not `pytorch_lightning`."""

import lightning
import torch


class Shift(lightning.LightningModule):
    def __init__(self, shape, lr):
        super().__init__()
        self.save_hyperparameters()
        self.mean = torch.nn.Parameter(torch.full(shape, 3.0))

    def training_step(self, x):
        self.log("miss", loss := (x - self.mean).square().mean())
        return loss

    def sample(self, n):
        return self.mean + torch.randn(n, *self.mean.shape)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)


class StopAt(lightning.Callback):
    def on_train_batch_end(self, trainer, *_):
        trainer.should_stop |= trainer.global_step == 70
