"""RealNVP's sizes and settings."""

from typing import Any

from gensweep.models.base import Members
from gensweep.models.flow import Flow
from gensweep.models.realnvp.network import AffineFlow


class RealNVP(Flow):
    """
    Args:
        shuffle: Permute the columns after each pair of layers.
        gain: The factor on the hidden layers' initial weights.
        identity_start: Start each network's last layer at zero, so that a deep flow starts as the identity.
    """

    ladder = tuple(  # Gürsu 2023, Table 4.3
        {"width": width, "couplings": couplings}
        for width, couplings in ((2, 4), (5, 8), (10, 16), (20, 32), (40, 64), (50, 80), (60, 96), (70, 112))
    )

    def __init__(
        self,
        members: Members,
        width: int,
        couplings: int,
        activation: str,
        shuffle: bool,
        gain: float = 1,
        identity_start: bool = False,
        **training: Any,
    ) -> None:
        super().__init__(members, **training)
        gains = {"gain": gain, "last_gain": 0 if identity_start else 1}
        self.sampler = AffineFlow(
            len(members), members.dim, width, couplings, activation, shuffle, members.classes, **gains
        )

    def caveats(self) -> list[str]:
        if self.members.dim > 1:
            return []
        return ["On one column, RealNVP is only a Gaussian in the scaled units. model=spline can take any shape."]
