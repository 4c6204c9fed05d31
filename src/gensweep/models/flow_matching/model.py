"""Flow matching's loss and sizes."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from gensweep.models.base import Members, Model
from gensweep.models.flow_matching.network import VelocityField


class FlowMatching(Model):
    """Minimises E ‖v((1 - t) z + t x, t) - (x - z)‖², with z ~ N(0, I)."""

    ladder = tuple(
        {"hidden": [width] * depth} for width, depth in ((16, 2), (32, 3), (64, 3), (128, 4), (256, 4), (512, 4))
    )
    takes_context = True
    sampler: VelocityField

    def __init__(
        self,
        members: Members,
        hidden: Sequence[int],
        activation: str,
        octaves: Any,
        solver_steps: int,
        gain: float = 1,
        **training: Any,
    ) -> None:
        super().__init__(members, **training)
        octaves = (5 if members.dim <= 32 else 0) if octaves == "auto" else octaves
        self.sampler = VelocityField(
            len(members), members.dim, hidden, activation, octaves, solver_steps, gain, members.classes
        )

    def loss(self, real: Tensor, context: Tensor | None = None) -> Tensor:
        noise = self.random.normal(*real.shape[1:])
        t = 1 - self.random.uniform(1, real.shape[-1]).square()  # More often near the data, where the detail is.
        return (self.sampler(noise.lerp(real, t), t, context) - (real - noise)).square().mean(dim=(1, 2))
