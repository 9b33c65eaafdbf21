"""DPSGD-F (Xu, Du and Wu 2021)."""

import numpy as np

from dpfair.engine.batch import Array, Batch
from dpfair.engine.optimizer import CountingRule


class GroupClipping(CountingRule):
    """Give a larger clip to the groups whose gradients are clipped more often. Prediction needs no group."""

    def initial_state(self, groups: int) -> dict[str, np.ndarray]:
        return {"largest": np.array([self.clip])}

    def scales(self, batch: Batch) -> Array:
        xp, groups = batch.xp, batch.group_count
        counts = batch.noisy_counts(2 * batch.groups + (batch.norms > self.clip), 2 * groups + 2)
        counts = xp.floor(counts[:, : 2 * groups]).clip(min=0)
        above, total = counts[:, 1::2], counts[:, 1::2] + counts[:, ::2]
        clipped = xp.where(total > 0, above / total.clip(min=1), 1.0)
        clips = self.clip * (1 + clipped / (clipped.mean(axis=1, keepdims=True) + 1e-8))
        clips = xp.concatenate([clips, self.clip], axis=1)  # rows without a group keep the base clip
        # The largest over all groups, not only those in this batch, whose presence is itself private.
        batch.state["largest"] = xp.amax(clips, axis=1, keepdims=True)
        own = batch.lookup(clips, batch.groups)
        return own / xp.maximum(batch.norms, own)

    def bound(self, batch: Batch) -> Array:
        return batch.state["largest"]
