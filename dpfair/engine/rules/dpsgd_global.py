"""DPSGD-Global (Bu et al. 2021)."""

from dpfair.engine.batch import Array, Batch
from dpfair.engine.optimizer import Bound, ClippingRule


class Global(ClippingRule):
    """Scale all gradients alike, which keeps the direction of their sum, and drop those longer than Z."""

    z: Bound
    """The longest gradient that is kept."""

    def scales(self, batch: Batch) -> Array:
        return (batch.norms <= self.z) * (self.clip / self.z)
