"""Arrays in, numbers out."""

from gensweep.metrics.diagnosis import diagnose
from gensweep.metrics.kl import THESIS, Estimate, Estimator, kl_divergence, kl_floor
from gensweep.metrics.mdl import description_length

__all__ = ["THESIS", "Estimate", "Estimator", "description_length", "diagnose", "kl_divergence", "kl_floor"]
