"""Reject Option Classification (Kamiran, Karim and Zhang 2012), with AIF360's grid."""

from functools import cache

import numpy as np

from dpfair.data.dataset import Data
from dpfair.errors import UserError
from dpfair.fairness.curves import Curves
from dpfair.fairness.decision import Decision
from dpfair.fairness.postprocessing import PostProcessing
from dpfair.privacy.budget import Privacy, Query


@cache
def _candidates() -> np.ndarray:
    """Each (threshold, margin) pair as three cuts: for the unprivileged, the privileged, and rows without a group."""
    thresholds = np.linspace(0.01, 0.99, 100)
    margins = np.stack([np.linspace(0, min(threshold, 1 - threshold), 50) for threshold in thresholds])
    return np.stack([thresholds[:, None] + sign * margins for sign in (-1, 1, 0)]).reshape(3, -1)


class RejectOption(PostProcessing):
    """Near the threshold, decide for the unprivileged and against the privileged. It maximises balanced accuracy.

    The bound is on the pooled unprivileged against the pooled privileged; for equalized odds, on the mean of the two
    signed gaps.
    """

    privileged: tuple[str, ...] | None
    """The privileged groups. Null takes those that the model treats better than the average."""
    accounted: bool
    """False fits on exact counts outside epsilon, as Pannekoek and Spigler do. Only their experiment allows it."""

    @property
    def unaccounted(self) -> str | None:
        return None if self.accounted else "the fit of the reject option"

    def query(self, privacy: Privacy, persons: float, groups: int) -> Query | None:
        return super().query(privacy, persons, groups) if self.accounted else None

    def check(self, data: Data) -> None:
        super().check(data)
        if self.privileged is None:
            return
        named, names = {name.casefold() for name in self.privileged}, {name.casefold() for name in data.group_names}
        if not named or not named < names:
            raise UserError(
                f"fairness.privileged must name some, but not all, of these groups: {'; '.join(data.group_names)}."
            )

    def exact_cuts(self) -> np.ndarray:
        return np.unique(np.append(_candidates(), [0.5, 1.0]))

    def choose(self, estimate: Curves, names: tuple[str, ...]) -> Decision:
        sides, cuts = np.append(self._sides(estimate, names), 2), _candidates()

        def pooled(values: np.ndarray, side: int) -> np.ndarray:
            return np.stack([np.interp(cuts[side], estimate.cuts, row) for row in values[sides == side].sum(axis=0)])

        counts = estimate.counts
        sizes = [counts[sides == side, :, :1].sum(axis=0).clip(min=1) for side in (0, 1)]
        gaps = np.abs((pooled(counts, 0) / sizes[0] - pooled(counts, 1) / sizes[1]).mean(axis=0))
        variances = (estimate.errors * counts[..., :1]) ** 2
        gaps += np.sqrt((pooled(variances, 0) / sizes[0] ** 2 + pooled(variances, 1) / sizes[1] ** 2).mean(axis=0))
        accepted = pooled(estimate.calibrated, 0) + pooled(estimate.calibrated, 1) + pooled(estimate.calibrated, 2)
        negatives, positives = estimate.calibrated[..., 0].sum(axis=0).clip(min=1)
        balanced = 0.5 * (accepted[1] / positives + (negatives - accepted[0]) / negatives)
        allowed = gaps <= self.bound
        # Where no pair qualifies, AIF360 takes the one most adverse to the unprivileged; this takes the fairest.
        best = np.where(allowed, balanced, -1).argmax() if allowed.any() else gaps.argmin()
        return Decision.at(cuts[sides, best])

    def _sides(self, estimate: Curves, names: tuple[str, ...]) -> np.ndarray:
        """1 for each privileged group, and 0 for the others."""
        if self.privileged is not None:
            privileged = {name.casefold() for name in self.privileged}
            return np.array([int(name.casefold() in privileged) for name in names])
        counts = estimate.counts[:-1].sum(axis=1)
        accepted, sizes = counts[:, np.searchsorted(estimate.cuts, 0.5)], counts[:, 0]
        return (accepted * sizes.sum() > sizes * accepted.sum()).astype(int)
