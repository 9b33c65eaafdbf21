"""DPSGD-Global-Adapt (Esipova et al. 2023)."""

import numpy as np

from dpfair.config import Positive
from dpfair.engine.batch import Array, Batch
from dpfair.engine.optimizer import Bound, CountingRule


class GlobalAdapt(CountingRule):
    """Scale all gradients alike, clip those longer than Z, and move Z so that few are."""

    z: Bound
    """Z at the first step."""
    tolerance: Positive
    """Gradients longer than this multiple of Z are counted."""
    adapt_rate: Positive
    """How fast Z falls, and so the share of counted gradients at which it rests."""

    def initial_state(self, groups: int) -> dict[str, np.ndarray]:
        return {"z": np.array([self.z])}

    def scales(self, batch: Batch) -> Array:
        z = batch.state["z"]
        above = batch.noisy_counts(batch.norms > self.tolerance * z)[:, 1:]
        batch.state["z"] = (z * batch.xp.exp(above / batch.expected_size - self.adapt_rate)).clip(1e-12, 1e12)
        return self.clip / batch.xp.maximum(batch.norms, z)
