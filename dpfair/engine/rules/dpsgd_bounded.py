"""Bounded adaptive clipping (Zhao et al. 2025)."""

import numpy as np

from dpfair.config import Positive, Share
from dpfair.engine.batch import Array, Batch
from dpfair.engine.optimizer import Bound, CountingRule


class BoundedAdaptive(CountingRule):
    """Let the clip follow a quantile of the norms, but never below a floor, which protects the hard examples.

    `clip` is where it starts. Gradients are divided by the clip, so the sensitivity is always 1.
    """

    lowest_clip: Bound
    """The floor."""
    tolerance: Positive
    """Gradients longer than this multiple of the clip are counted."""
    quantile: Share
    """The share of counted gradients at which the clip rests."""
    adapt_rate: Positive
    """How fast the clip moves."""

    def initial_state(self, groups: int) -> dict[str, np.ndarray]:
        return {"clip": np.array([max(self.clip, self.lowest_clip)])}

    def scales(self, batch: Batch) -> Array:
        xp, clip = batch.xp, batch.state["clip"]
        above = batch.noisy_counts(batch.norms > self.tolerance * clip)[:, 1:]
        moved = clip * xp.exp(self.adapt_rate * (above / batch.expected_size - self.quantile))
        batch.state["clip"] = xp.maximum(moved, self.lowest_clip).clip(max=1e12)
        return 1 / xp.maximum(batch.norms, clip)

    def bound(self, batch: Batch) -> Array:
        return batch.xp.ones_like(self.clip)
