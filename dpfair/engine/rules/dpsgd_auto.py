"""Automatic clipping (Bu et al. 2023)."""

from dpfair.engine.batch import Array, Batch
from dpfair.engine.optimizer import Bound, ClippingRule


class Automatic(ClippingRule):
    """Bring every gradient to nearly the same length, so that there is no clip to tune."""

    stability: Bound
    """Added to each norm, so that tiny gradients stay small."""

    def scales(self, batch: Batch) -> Array:
        return self.clip / (batch.norms + self.stability)
