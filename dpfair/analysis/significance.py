"""The papers' tests, and a corrected test that can also say "similar" and "inconclusive"."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import stdtr

ALPHA = 0.05
MARGIN = 0.01
INCONCLUSIVE = "inconclusive"
_ROUNDING = 1e-12  # a smaller difference is floating-point error


class Summary(NamedTuple):
    mean: float
    std: float
    runs: int


class Difference(NamedTuple):
    """A mean paired difference, with p-values against "it is zero" and against "it is outside the margin"."""

    mean: float
    error: float
    p_different: float
    p_similar: float


def _t(difference: float, error: float) -> float:
    if abs(difference) < _ROUNDING:
        return 0.0
    return difference / error if error > 0 else np.copysign(np.inf, difference)


def welch_direction(first: Summary, second: Summary) -> int:
    """1 or -1 if one of two one-sided Welch tests at 0.05 finds `first` larger or smaller, and otherwise 0."""
    a, b = first.std**2 / first.runs, second.std**2 / second.runs
    if min(first.runs, second.runs) < 2 or np.isnan(first.mean + second.mean + a + b):
        return 0
    spread = a**2 / (first.runs - 1) + b**2 / (second.runs - 1)
    freedom = (a + b) ** 2 / spread if spread > 0 else 1
    t = _t(first.mean - second.mean, np.sqrt(a + b))
    return int(np.sign(t)) if stdtr(freedom, -abs(t)) < ALPHA else 0


def pooled_t(first: Summary, second: Summary) -> tuple[float, int, float]:
    """Student's two-sided test: t, its degrees of freedom and p."""
    freedom = first.runs + second.runs - 2
    if min(first.runs, second.runs) < 2 or np.isnan(first.mean + second.mean):
        return np.nan, freedom, np.nan
    variance = ((first.runs - 1) * first.std**2 + (second.runs - 1) * second.std**2) / freedom
    t = _t(first.mean - second.mean, np.sqrt(variance * (1 / first.runs + 1 / second.runs)))
    return t, freedom, float(2 * stdtr(freedom, -abs(t)))


def corrected(differences: np.ndarray, ratio: float, rows: float = np.nan) -> Difference:
    """Nadeau and Bengio's test of paired differences, and two one-sided tests of equivalence.

    `ratio` is validation rows over training rows. Pass `rows` for a share of that many test rows: two models whose
    shares differ by d disagree on at least a share d of the rows, so another test set would move d by a variance of
    at least d(1 - d) / rows, however well the folds agree.
    """
    pairs = len(differences)
    mean = float(differences.mean()) if pairs else np.nan
    if pairs < 2 or np.isnan(mean):
        return Difference(mean, np.nan, np.nan, np.nan)
    estimated = differences.var(ddof=1) * (1 / pairs + ratio)
    known = max(abs(mean) * (1 - abs(mean)), 0) / rows if rows > 0 else 0
    error, freedom = float(np.sqrt(estimated + known)), pairs - 1.0
    # Satterthwaite's degrees of freedom. Two pairs agree by luck so often that it would double the false alarms.
    if pairs > 2:
        freedom *= (1 + known / max(estimated, _ROUNDING**2)) ** 2
    p_different = 2 * stdtr(freedom, -abs(_t(mean, error)))
    p_similar = stdtr(freedom, _t(abs(mean) - MARGIN, error))
    return Difference(mean, error, float(p_different), float(p_similar))


def adjusted(p_values: Sequence[float]) -> np.ndarray:
    """Benjamini and Hochberg's adjustment over the tests that could be made."""
    result = np.array(p_values, dtype=float)
    made = ~np.isnan(result)
    if made.any():
        result[made] = stats.false_discovery_control(result[made])
    return result


def verdicts(gains: Sequence[Difference]) -> list[tuple[str, float]]:
    """The verdict and adjusted p-value for each of one family of tests. A positive gain is an improvement."""
    different = adjusted([gain.p_different for gain in gains])
    similar = adjusted([gain.p_similar for gain in gains])
    found = []
    for gain, p_different, p_similar in zip(gains, different, similar, strict=True):
        if p_different < ALPHA:
            found.append(("better" if gain.mean > 0 else "worse", float(p_different)))
        else:
            found.append(("similar" if p_similar < ALPHA else INCONCLUSIVE, float(p_different)))
    return found


class Regression(NamedTuple):
    f: float
    model_freedom: int
    residual_freedom: int
    p: float
    r_squared: float


def regression(outcome: Sequence[float], *factors: Sequence[float]) -> Regression | None:
    """Least squares on categorical factors, without interactions. None if there is nothing to test."""
    y = np.asarray(outcome, dtype=float)
    if len(y) < 3 or np.isnan(y).any() or np.ptp(y) < _ROUNDING:
        return None
    design = np.hstack([np.asarray(factor)[:, None] == np.unique(factor) for factor in factors]).astype(float)
    weights, _, rank, _ = np.linalg.lstsq(design, y)
    model, residual = int(rank) - 1, len(y) - int(rank)
    if min(model, residual) < 1:
        return None
    unexplained = float(np.sum((y - design @ weights) ** 2) / np.sum((y - y.mean()) ** 2))
    f = (1 - unexplained) / model / (unexplained / residual) if unexplained else np.inf
    return Regression(f, model, residual, float(stats.f.sf(f, model, residual)), 1 - unexplained)
