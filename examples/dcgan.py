"""A convolutional generator and discriminator, after Radford, Metz and Chintala 2016.

gensweep train -m --config-dir examples experiment=dcgan dataset=mnist28 seed=0,1,2
"""

from torch import nn
from torch.nn.utils.parametrizations import spectral_norm


class Generator(nn.Sequential):
    """(batch, latent) -> (batch, *shape), for images whose sides are multiples of 4."""

    def __init__(self, latent, shape, width=32):
        channels, height, breadth = shape
        start = 2 * width, height // 4, breadth // 4
        super().__init__(
            nn.Linear(latent, start[0] * start[1] * start[2]),
            nn.Unflatten(1, start),
            nn.BatchNorm2d(2 * width),
            nn.ReLU(),
            nn.ConvTranspose2d(2 * width, width, 4, stride=2, padding=1),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.ConvTranspose2d(width, channels, 4, stride=2, padding=1),
            nn.Tanh(),
        )


class Discriminator(nn.Sequential):
    """(batch, *shape) -> (batch, 1)"""

    def __init__(self, shape, width=32, dropout=0.1):
        channels, height, breadth = shape
        super().__init__(
            spectral_norm(nn.Conv2d(channels, width, 4, stride=2, padding=1)),
            nn.LeakyReLU(0.2),
            spectral_norm(nn.Conv2d(width, 2 * width, 4, stride=2, padding=1)),
            nn.LeakyReLU(0.2),
            nn.Flatten(),
            nn.Dropout(dropout),
            nn.Linear(2 * width * (height // 4) * (breadth // 4), 1),
        )
