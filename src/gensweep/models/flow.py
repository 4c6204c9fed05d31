"""Training by maximum likelihood, which every normalising flow shares."""

from torch import Tensor

from gensweep.models.base import Model
from gensweep.samplers.coupling import CouplingFlow


class Flow(Model):
    """Minimises -log p(x) = -log N(f(x); 0, I) - log |det df/dx|."""

    takes_context = True
    sampler: CouplingFlow

    def loss(self, real: Tensor, context: Tensor | None = None) -> Tensor:
        return -self.sampler.log_prob(real, context).mean(dim=-1)
