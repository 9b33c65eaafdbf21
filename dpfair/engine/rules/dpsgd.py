"""DPSGD (Abadi et al. 2016)."""

from dpfair.engine.batch import Array, Batch
from dpfair.engine.optimizer import ClippingRule


class DPSGD(ClippingRule):
    """Shorten every gradient that is longer than the clip."""

    def scales(self, batch: Batch) -> Array:
        return self.clip / batch.xp.maximum(batch.norms, self.clip)
