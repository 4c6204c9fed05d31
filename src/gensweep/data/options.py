"""What a user can say about a table, where the file alone leaves it open."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gensweep.errors import one_of, require, whole


@dataclass(frozen=True)
class Options:
    """How to read a table. docs/tables.md describes each option."""

    sheet: str | int | None = None
    columns: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    categories: Sequence[str] = ()
    numbers: Sequence[str] = ()
    identifiers: Sequence[str] = ()
    missing: Sequence[str] = ()
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    skip: int | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    day_first: bool | None = None
    min_count: int = 5
    drop_rules: Sequence[str] = ()

    def __post_init__(self) -> None:
        one_of("decimal", self.decimal, (None, ".", ","))
        one_of("header", self.header, (None, True, False))
        require(self.separator not in ("", '"', "\n", "\r"), f"The separator cannot be {self.separator!r}.")
        require(not self.thousands or self.thousands != self.decimal, "The decimal and thousands marks must differ.")
        one_of("day_first", self.day_first, (None, True, False))
        whole("min_count", self.min_count)
        if self.skip is not None:
            whole("skip", self.skip, 0)
        for name in ("columns", "exclude", "categories", "numbers", "identifiers", "missing", "drop_rules"):
            value = getattr(self, name)
            if value is not None:
                object.__setattr__(self, name, [str(v) for v in ([value] if np.isscalar(value) else value)])
