"""A mixture of Gaussians with full covariances."""

import torch
from torch import Tensor, nn

from gensweep.errors import whole
from gensweep.samplers.base import Sampler, standard_normal_log_prob
from gensweep.stack.streams import Streams


class Mixture(Sampler):
    """p(x) = Σₖ wₖ N(x; μₖ, Lₖ Lₖᵀ). It stores only the free parameters, so their count is the usual one."""

    def __init__(self, members: int, dim: int, components: int) -> None:
        super().__init__(members, dim, components=components)
        whole("model.components", components)
        self.log_odds = nn.Parameter(torch.zeros(members, components - 1))
        self.means = nn.Parameter(torch.zeros(members, components, dim))
        self.triangles = nn.Parameter(torch.zeros(members, components, dim * (dim + 1) // 2))

    @torch.no_grad()
    def assign(self, member: int, weights: Tensor, means: Tensor, covariances: Tensor) -> None:
        rows, columns = torch.tril_indices(self.dim, self.dim)
        self.log_odds[member] = (weights[1:] / weights[0]).log()
        self.means[member] = means
        self.triangles[member] = torch.linalg.cholesky(covariances)[:, rows, columns]

    def _log_weights(self) -> Tensor:
        return nn.functional.pad(self.log_odds, (1, 0)).log_softmax(dim=1)

    def _factor(self, member: int, component: int) -> Tensor:
        factor = self.means.new_zeros(self.dim, self.dim)
        factor[tuple(torch.tril_indices(self.dim, self.dim))] = self.triangles[member, component]
        return factor

    def draw(self, random: Streams, n: int) -> Tensor:
        edges = self._log_weights().exp().cumsum(dim=1)[:, :-1].contiguous()
        chosen = torch.searchsorted(edges, random.uniform(n).contiguous())
        x = random.normal(n, self.dim).clone(memory_format=torch.contiguous_format)
        for member, own in enumerate(chosen):
            for component, places in enumerate(own.argsort().split(own.bincount().tolist())):
                x[member, places] = (
                    x[member, places] @ self._factor(member, component).T + self.means[member, component]
                )
        return x.mT

    def log_prob(self, x: Tensor) -> Tensor:
        terms = []
        for component, mean in enumerate(self.means.unbind(1)):
            factor = torch.stack([self._factor(member, component) for member in range(len(x))])
            z = torch.linalg.solve_triangular(factor, x - mean.unsqueeze(-1), upper=False)
            terms.append(standard_normal_log_prob(z) - factor.diagonal(dim1=1, dim2=2).log().sum(dim=1, keepdim=True))
        return (torch.stack(terms, dim=1) + self._log_weights().unsqueeze(-1)).logsumexp(dim=1)
