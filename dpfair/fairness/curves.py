"""How many of each group and label score above each cut, estimated from a few noisy histograms.

Searching a noisy histogram directly favours the cuts whose noise hides the gap. So the counts are smoothed by a
Gaussian process, which also says how uncertain each rate is, and most of the budget goes to counting again at the
cuts that were chosen.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit, logit

from dpfair.fairness.decision import Decision
from dpfair.fairness.mitigation import Criterion, Evidence

# Cuts are evenly spaced in asinh(logit): fine near the decision, yet reaching the scores that clipping inflates.
_AXIS = np.linspace(-3.4, 3.4, 399)
CUTS = np.concatenate([[-1.0], expit(np.sinh(_AXIS)), [1.0]])
_PARTS = (0.3, 0.15, 0.2, 0.35)  # of the query: one survey, then three counts at the cuts chosen so far
_LABELS: dict[Criterion, list[list[int]]] = {
    "parity": [[0, 1]],
    "equal_opportunity": [[1]],
    "equalized_odds": [[1], [0]],
}


@dataclass(frozen=True)
class Curves:
    """The last group holds the rows without one. The first cut accepts everyone, and the last no one."""

    cuts: np.ndarray
    above: np.ndarray  # (group, label, cut), as counted
    calibrated: np.ndarray  # the same, with the labels shared out by a smooth model: steadier for judging accuracy
    errors: np.ndarray  # (group, rate, cut): the noise's deviation on each of `rates`
    metric: Criterion

    @property
    def counts(self) -> np.ndarray:
        """(group, rate, cut): the numerators of the one or two rates that the metric compares."""
        return np.stack([self.above[:, labels].sum(axis=1) for labels in _LABELS[self.metric]], axis=1)

    @property
    def rates(self) -> np.ndarray:
        counts = self.counts
        return counts / counts[..., :1].clip(min=1)

    @property
    def known(self) -> np.ndarray:
        """The groups that have rows enough to stand out from the noise."""
        usable = (self.counts[:-1, :, 0] > 0).all(axis=1) & (self.errors[:-1].min(axis=2) < 0.25).all(axis=1)
        return np.flatnonzero(usable)

    def at(self, values: np.ndarray, decision: Decision) -> np.ndarray:
        """`rates` or `errors` under a decision, as (group, rate), without the rows that have no group."""
        assert decision.cuts is not None
        return np.array(
            [
                [sum(cut.share * np.interp(cut.threshold, self.cuts, curve) for cut in cuts) for curve in own]
                for own, cuts in zip(values[:-1], decision.cuts, strict=False)
            ]
        )

    def expected_gap(self, decision: Decision) -> float:
        known = self.known
        return expected_range(self.at(self.rates, decision)[known], self.at(self.errors, decision)[known])


def expected_range(rates: np.ndarray, errors: np.ndarray) -> float:
    """The mean widest gap between groups' (group, rate) values, when each is off by normal noise."""
    if not len(rates):
        return 0.0
    return float(np.ptp(rates[..., None] + errors[..., None] * _normal(rates.shape), axis=0).max(axis=0).mean())


@cache
def _normal(shape: tuple[int, ...]) -> np.ndarray:
    half = np.random.default_rng(0).standard_normal((*shape, 500))  # fixed points for an average; they hide nothing
    return np.concatenate([half, -half], axis=-1)


Chooser = Callable[[Curves], Decision]


def fit(evidence: Evidence, metric: Criterion, choose: Chooser, exact_cuts: np.ndarray) -> tuple[Decision, Curves]:
    """Spend the evidence on finding the decision that `choose` wants. Without noise, count at `exact_cuts`."""
    groups = len(evidence.group_names) + 1
    if not evidence.noise:
        above = np.cumsum(evidence.histogram([exact_cuts] * groups)[..., ::-1], axis=2)[..., ::-1]
        errors = np.zeros((groups, len(_LABELS[metric]), above.shape[2]))
        curves = Curves(np.append(-1.0, exact_cuts), above, above, errors, metric)
        return choose(curves), curves
    bins = np.clip(round((evidence.persons / (groups - 1) / evidence.noise) ** (2 / 3) / 3), 6, 64)
    survey = np.searchsorted(_AXIS, np.arcsinh(np.sinh(np.linspace(-2, 2, bins - 1)) * 1.5)) + 1
    counts = _Counts(evidence, metric, survey)
    for part in _PARTS[1:]:
        counts.count_at(choose(counts.curves()), part)
    curves = counts.curves(settled=True)
    return choose(curves), curves


class _Counts:
    """The noisy cells so far. Each is a sum over one group's labels, between two cuts."""

    def __init__(self, evidence: Evidence, metric: Criterion, survey: np.ndarray) -> None:
        self._evidence, self._metric = evidence, metric
        self._cells: list[list[tuple[float, ...]]] = [[] for _ in range(len(evidence.group_names) + 1)]
        self._add(np.tile(survey, (len(self._cells), 1)), True, _PARTS[0])

    def count_at(self, decision: Decision, part: float) -> None:
        assert decision.cuts is not None
        most = max(map(len, decision.cuts))
        thresholds = [sorted(cuts[i % len(cuts)].threshold for i in range(most)) for cuts in decision.cuts]
        self._add(np.searchsorted(CUTS, thresholds).clip(1, len(CUTS) - 2), self._metric != "parity", part)

    def _add(self, edges: np.ndarray, by_label: bool, part: float) -> None:
        histogram = self._evidence.histogram(list(CUTS[edges]), by_label, part)
        for cells, own, counts in zip(self._cells, edges, histogram, strict=True):
            ends = [0, *own, len(CUTS) - 1]
            for labels, row in zip([(1, 0), (0, 1)] if by_label else [(1, 1)], counts, strict=True):
                variance = self._evidence.noise**2 / part
                cells += [(*labels, ends[i], ends[i + 1], count, variance) for i, count in enumerate(row)]

    def curves(self, settled: bool = False) -> Curves:
        """The estimate so far. Until it is `settled`, errors are at most what the remaining counts will leave."""
        tables = [np.array(cells).T for cells in self._cells]
        above, errors = map(np.stack, zip(*(_posterior(table, self._metric) for table in tables), strict=True))
        curves = Curves(CUTS, above, _calibrated(above, tables), errors, self._metric)
        if not settled:
            np.minimum(errors, 1.1 * self._evidence.noise / curves.counts[..., :1].clip(min=1), out=errors)
        return curves


@cache
def _prior() -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the share of a group above each cut: broad, with bumps of every width."""
    centres = np.linspace(-3.4, 3.4, len(CUTS) - 1)
    density = np.exp(-(centres**2) / 8) / np.exp(-(centres**2) / 8).sum()
    distance = centres[:, None] - centres
    kernel = sum(
        height * np.exp(-((distance / width) ** 2) / 2) for height, width in [(2, 0.8), (0.2, 0.2), (0.2, 0.01)]
    )
    tail = np.triu(np.ones((len(CUTS), len(centres)))) * density
    return tail.sum(axis=1), tail @ kernel @ tail.T


def _posterior(table: np.ndarray, metric: Criterion) -> tuple[np.ndarray, np.ndarray]:
    """One group's counts above each cut by label, and the deviation of each compared rate."""
    weights, (low, high), counts, variances = table[:2], table[2:4].astype(int), table[4], table[5]
    mean, covariance = _prior()
    alone = weights * (weights.sum(axis=0) == 1)
    surveys = (alone * (low == 0)).sum(axis=1)
    sizes = np.maximum(alone @ counts, np.sqrt(alone @ variances) / 2) / surveys
    with_cells = covariance[low] - covariance[high]  # (cell, cut)
    scaled = weights * sizes[:, None]
    inverse = np.linalg.inv((scaled.T @ scaled) * (with_cells[:, low] - with_cells[:, high]) + np.diag(variances))
    cross = (scaled * sizes[:, None])[..., None] * with_cells  # (label, cell, cut)
    above = sizes[:, None] * mean + (inverse @ (counts - scaled.sum(axis=0) * (mean[low] - mean[high]))) @ cross
    errors = []
    for labels in _LABELS[metric]:
        total = max(above[labels, 0].sum(), 1.0)
        rate, joint = (above[labels].sum(axis=0) / total).clip(0, 1), cross[labels].sum(axis=0)
        joint = joint - rate * joint[:, :1]
        prior = (sizes[labels] ** 2).sum() * (
            covariance.diagonal() - 2 * rate * covariance[0] + rate**2 * covariance[0, 0]
        )
        spread = np.sqrt((prior - (joint * (inverse @ joint)).sum(axis=0)).clip(min=0)) / total
        # No rate is better known than one count at the full budget, relative to the group's size.
        errors.append(np.maximum(spread, 0.5 / math.sqrt((1 / variances[low == 0]).sum()) / total))
    # Counts never rise with the cut: take the middle of the two nearest curves that do not.
    above = above.clip(min=0)
    return (
        np.minimum.accumulate(above, axis=1) + np.maximum.accumulate(above[:, ::-1], axis=1)[:, ::-1]
    ) / 2, np.array(errors)


def _calibrated(above: np.ndarray, tables: list[np.ndarray]) -> np.ndarray:
    """Fit P(positive) = sigmoid(slope x logit + the group's shift) to the cells, starting from "calibrated"."""
    masses = -np.diff(above.sum(axis=1), axis=1)
    logits = logit(((CUTS[1:] + CUTS[:-1].clip(min=0)) / 2).clip(1e-7, 1 - 1e-7))
    start, precision = (
        np.append(np.zeros(len(tables)), -0.3),
        np.diag(np.append(np.full(len(tables), 0.25**-2), 0.5**-2)),
    )
    fitted = start.copy()  # each group's shift, then the slope's logarithm
    for _ in range(5):
        curvature, pull = precision.copy(), precision @ (start - fitted)
        for group, table in enumerate(tables):
            negative, positive = table[:, table[1] == 0], table[:, table[0] == 0]
            stretched = math.exp(fitted[-1]) * logits
            chance = expit(stretched + fitted[group])
            slope = 2 * chance * (1 - chance)
            sums = _above(masses[group] * np.stack([2 * chance - 1, slope, slope * stretched, np.ones_like(chance)]))
            cells = sums[:, positive[2].astype(int)] - sums[:, positive[3].astype(int)]
            weighted = cells[1:3] / (2 * positive[5] + cells[3] + (0.03 * cells[3]) ** 2)
            curvature[np.ix_([group, -1], [group, -1])] += weighted @ cells[1:3].T
            pull[[group, -1]] += weighted @ (positive[4] - negative[4] - cells[0])
        fitted += np.linalg.solve(curvature, pull).clip(-1, 1)
    chances = expit(math.exp(fitted[-1]) * logits + fitted[:-1, None])
    return _above(masses[:, None] * np.stack([1 - chances, chances], axis=1))


def _above(masses: np.ndarray) -> np.ndarray:
    tails = np.cumsum(masses[..., ::-1], axis=-1)[..., ::-1]
    return np.concatenate([tails, np.zeros_like(tails[..., :1])], axis=-1)
