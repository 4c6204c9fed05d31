"""Training by maximum likelihood, which every normalising flow shares."""

from torch import Tensor

from gensweep.models.base import Model


class Flow(Model):
    """Minimises -log p(x) = -log N(f(x); 0, I) - log |det df/dx|."""

    def loss(self, real: Tensor) -> Tensor:
        return -self.sampler.log_prob(real).mean(dim=-1)
