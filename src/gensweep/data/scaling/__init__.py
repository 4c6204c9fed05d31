"""Maps from a dataset's own units to a model's, fitted on training rows."""

from gensweep.data.scaling.base import Robust, Scaling, Standard, ndtr, ndtri
from gensweep.data.scaling.pixels import Logit, Pixels
from gensweep.data.scaling.quantile import Quantile
from gensweep.data.scaling.separated import Separated

__all__ = ["SCALINGS", "Logit", "Pixels", "Quantile", "Scaling", "ndtr", "ndtri"]

SCALINGS: dict[str, type[Scaling]] = {
    "none": Scaling,
    "standard": Standard,
    "robust": Robust,
    "quantile": Quantile,
    "separated": Separated,
    "pixels": Pixels,
    "logit": Logit,
}
