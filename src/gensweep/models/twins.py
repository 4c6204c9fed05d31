"""Lightning is published twice, as `pytorch_lightning` and as `lightning.pytorch`. Each refuses the other's objects."""

from functools import cache
from typing import Any

OTHER, OURS = "lightning.pytorch.", "pytorch_lightning."


@cache
def _also(own: Any, twin: Any, kind: Any) -> type:
    # In this order, the user's methods come first, then those of our copy of the base class, and the other copy's last.
    return type(own.__name__, (own, type(kind.__name__, (kind, twin), {})), {"__module__": own.__module__})


def accepted(instance: Any, kind: type) -> Any:
    """If it extends the other package's copy of `kind`, such as `LightningModule`, it now extends ours too."""
    for base in type(instance).__mro__[1:]:
        if base.__module__.startswith(OTHER) and base.__name__ == kind.__name__:
            instance.__class__ = _also(instance.__class__, base, kind)
    return instance


def in_our_package(target: str) -> str:
    """
    >>> in_our_package("lightning.pytorch.callbacks.EarlyStopping")
    'pytorch_lightning.callbacks.EarlyStopping'
    """
    return OURS + target.removeprefix(OTHER) if target.startswith(OTHER) else target
