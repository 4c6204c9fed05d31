"""The games that a GAN can play. Scores are the discriminator's raw outputs, (members, batch)."""

from typing import Any, Protocol

from torch import Tensor

from gensweep.stack.softplus import softplus


class Objective(Protocol):
    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        """The loss of each pair of rows."""

    def generator(self, *args: Any, **kwargs: Any) -> Tensor:
        """The loss of each generated row, from `(fake)` or, as a relativistic loss needs, from `(real, fake)`."""


class Logistic:
    """-log D(x) - log(1 - D(G(z))), with the non-saturating -log D(G(z)) for G (Goodfellow et al. 2014)."""

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return softplus(-real) + softplus(fake)

    def generator(self, fake: Tensor) -> Tensor:
        return softplus(-fake)


class Wasserstein:
    """D(G(z)) - D(x), for a critic whose gradient is held in check (Arjovsky, Chintala and Bottou 2017)."""

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return fake - real

    def generator(self, fake: Tensor) -> Tensor:
        return -fake


class LeastSquares:
    """Squared distances from the labels 1 and 0 (Mao et al. 2017)."""

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return ((real - 1).square() + fake.square()) / 2

    def generator(self, fake: Tensor) -> Tensor:
        return (fake - 1).square() / 2


class Hinge:
    """The discriminator is a support vector machine with a margin of 1 (Lim and Ye 2017)."""

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return (1 - real).relu() + (1 + fake).relu()

    def generator(self, fake: Tensor) -> Tensor:
        return -fake


class Relativistic:
    """Each player wants its row to outscore the one that it is paired with (Jolicoeur-Martineau 2019).

    With both zero-centred gradient penalties, this is R3GAN (Huang, Gokaslan, Kuleshov and Tompkin 2024).
    """

    def discriminator(self, real: Tensor, fake: Tensor) -> Tensor:
        return softplus(fake - real)

    def generator(self, real: Tensor, fake: Tensor) -> Tensor:
        return softplus(real - fake)
