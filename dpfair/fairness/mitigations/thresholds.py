"""A threshold for each group (Hardt, Price and Srebro 2016)."""

import numpy as np
from scipy.special import expit

from dpfair.fairness.curves import Curves, expected_range
from dpfair.fairness.decision import Cut, Decision
from dpfair.fairness.postprocessing import PostProcessing

_LEVELS = 256


class Thresholds(PostProcessing):
    """The most accurate thresholds whose gap is expected to stay within the bound."""

    def exact_cuts(self) -> np.ndarray:
        return np.append(expit(np.sinh(np.linspace(-3.4, 3.4, 1599))), 1.0)

    def choose(self, estimate: Curves, names: tuple[str, ...]) -> Decision:
        known = estimate.known
        if len(known) < 2:
            return Decision.at(np.full(len(names) + 1, 0.5))
        gains = (estimate.calibrated[:, 1] - estimate.calibrated[:, 0])[known]
        # Among cuts that do equally well, prefer the one nearest the model's own.
        gains = gains / estimate.above[known, :, 0].sum() - 1e-9 * np.abs(estimate.cuts - 0.5)
        rates = estimate.rates[known]
        solve = _one_rate if rates.shape[1] == 1 else _two_rates

        def within(gap: float) -> Decision:
            cuts = dict(zip(known, solve(estimate.cuts, gains, rates, gap), strict=True))
            return Decision(cuts=tuple(cuts.get(group, (Cut(threshold=0.5),)) for group in range(len(names) + 1)))

        return within(self._aim(estimate, within(self.bound)))

    def _aim(self, estimate: Curves, trial: Decision) -> float:
        """The gap to aim at, so that the bound holds on average despite the noise and the training rows' own luck."""
        known = estimate.known
        rates, errors = estimate.at(estimate.rates, trial)[known], estimate.at(estimate.errors, trial)[known]
        errors = np.sqrt(errors**2 + (rates * (1 - rates)).clip(min=0) / estimate.counts[known, :, 0])
        # One tiny group cannot be helped by pressing the others together.
        errors = errors.clip(max=max(self.bound, 0.01))
        pattern = (rates - rates.min(axis=0)) / max(float(np.ptp(rates, axis=0).max()), 1e-9)
        allowed = self.bound - 0.5 * float(np.hypot(*np.sort(errors.max(axis=1))[-2:]))
        gaps = np.linspace(0, self.bound, 21)
        return float(np.interp(allowed, [expected_range(gap * pattern, errors) for gap in gaps], gaps))


def _one_rate(cuts: np.ndarray, gains: np.ndarray, rates: np.ndarray, gap: float) -> list[tuple[Cut, ...]]:
    """Slide a window of width `gap` over the rates, coarsely and then finely. Each group takes its best cut in it."""
    centre, reach = 0.5, 0.5
    for _ in range(3):
        levels = centre + np.linspace(-reach, reach, 41)[:, None]
        outside = (np.abs(rates[:, 0, None] - levels) - gap / 2).clip(min=0)  # (group, level, cut)
        values = gains[:, None] - 2 * outside  # no gain is worth leaving the window
        best = int(values.max(axis=2).sum(axis=0).argmax())
        centre, reach = float(levels[best, 0]), reach / 8
    return [(Cut(threshold=float(cuts[index])),) for index in values[:, best].argmax(axis=1)]


def _two_rates(cuts: np.ndarray, gains: np.ndarray, rates: np.ndarray, gap: float) -> list[tuple[Cut, ...]]:
    """One threshold cannot set two rates, so each group mixes a few, by a linear programme."""
    from scipy import optimize, sparse  # slow to import, and only this metric needs them

    kept = np.unique(np.linspace(0, len(cuts) - 1, _LEVELS).round().astype(int))
    groups, shares = len(gains), len(gains) * len(kept)
    # Variables: each group's share of each cut, then the lowest value of each rate.
    each_group = sparse.block_diag([sparse.coo_array(own) for own in rates[..., kept]])
    above_lowest = sparse.hstack([each_group, -np.tile(np.eye(2), (groups, 1))])
    sums = sparse.hstack([sparse.kron(sparse.eye_array(groups), np.ones((1, len(kept)))), np.zeros((groups, 2))])
    constraints = [optimize.LinearConstraint(above_lowest, 0, gap), optimize.LinearConstraint(sums, 1, 1)]
    solution = optimize.milp(np.append(-gains[:, kept], [0, 0]), constraints=constraints).x
    return [
        tuple(Cut(threshold=float(cuts[kept[i]]), share=float(own[i])) for i in np.flatnonzero(own > 1e-6))
        for own in solution[:shares].reshape(groups, -1)
    ]
