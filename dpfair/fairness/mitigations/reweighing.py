"""Reweighing (Kamiran and Calders 2012), from noisy counts."""

import numpy as np
from pydantic import Field

from dpfair.config import Share
from dpfair.engine.batch import Array, Batch
from dpfair.fairness.mitigation import Evidence, Mitigation
from dpfair.privacy.budget import Privacy, Query


class Reweighing(Mitigation):
    """Weigh each (group, label) cell so that group and label look independent. It promises no bound.

    Weights apply after clipping, which would otherwise undo them, so the noise grows with the largest.
    """

    share: Share
    """The part of the budget spent on the counts."""
    largest_weight: float = Field(ge=1)
    """The cap on a weight."""

    def query(self, privacy: Privacy, persons: float, groups: int) -> Query:
        return privacy.query(self.name, self.share)

    def initial_state(self, evidence: Evidence) -> dict[str, np.ndarray]:
        counts = evidence.histogram()[:-1, :, 0]
        known = counts.sum(axis=1) > 3 * evidence.noise * np.sqrt(evidence.classes)
        if evidence.noise and not known.all():
            names = "; ".join(np.array(evidence.group_names)[~known])
            evidence.notices.append(
                f"fairness={self.name}: too small for the noise at this budget, and not reweighed: {names}."
            )
        cells = counts[known].clip(min=max(evidence.noise, 1))
        weights = np.ones((len(counts) + 1, evidence.classes))
        weights[np.flatnonzero(known)] = np.outer(cells.sum(axis=1), cells.sum(axis=0)) / (max(cells.sum(), 1) * cells)
        capped = weights.clip(max=self.largest_weight).ravel()
        return {"weights": capped, "largest": capped.max(keepdims=True)}

    def weigh(self, batch: Batch) -> tuple[Array, Array]:
        weights = batch.state["weights"]
        classes = weights.shape[1] // (batch.group_count + 1)
        return batch.lookup(weights, batch.groups * classes + batch.labels), batch.state["largest"]
