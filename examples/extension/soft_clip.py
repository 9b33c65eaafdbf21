"""A clipping rule. It runs on the fast engine, on CPU and GPU, and the audit can test it."""

from dpfair.config import Positive
from dpfair.engine.batch import Array, Batch
from dpfair.engine.optimizer import ClippingRule


class SoftClip(ClippingRule):
    """Bend long gradients towards the clip, so that a longer one still counts for a little more."""

    gain: Positive
    """The factor on gradients that are much shorter than the clip."""

    def scales(self, batch: Batch) -> Array:
        norms = batch.norms + 1e-12
        return self.clip * batch.xp.tanh(self.gain * norms / self.clip) / norms
