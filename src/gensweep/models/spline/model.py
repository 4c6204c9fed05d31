"""The spline flow's sizes and settings."""

from typing import Any

from gensweep.models.base import Members
from gensweep.models.flow import Flow
from gensweep.models.spline.network import SplineFlow


class Spline(Flow):
    """Its settings are RealNVP's, and the number of each spline's `bins`."""

    ladder = tuple(
        {"width": width, "couplings": couplings, "bins": bins}
        for width, couplings, bins in ((8, 2, 6), (16, 4, 8), (32, 4, 8), (64, 6, 12), (128, 8, 16), (256, 10, 16))
    )

    def __init__(
        self,
        members: Members,
        width: int,
        couplings: int,
        bins: int,
        activation: str,
        shuffle: bool,
        gain: float = 1,
        identity_start: bool = False,
        **training: Any,
    ) -> None:
        super().__init__(members, **training)
        gains = {"gain": gain, "last_gain": 0 if identity_start else 1}
        self.sampler = SplineFlow(
            len(members), members.dim, width, couplings, bins, activation, shuffle, members.classes, **gains
        )
