"""Tight accounting with privacy loss distributions.

Losses are put on a grid by "connect the dots" (Doroshenko et al. 2022) and composed by FFT (Koskela et al. 2020).
Every approximation errs towards a larger epsilon. The grid follows the distribution's own scale and has a bounded
size, so any input gets an answer in milliseconds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from dpfair.privacy import gaussian
from dpfair.privacy.rdp import privacy_loss

_MOST_CELLS = 2**17
_TAIL_SHARE = 1e-4  # of delta, given up to each truncated tail
_ROUNDING_PER_STEP = 1e-15  # raising a transform to a power multiplies its rounding error
ENVELOPE_SLACK = 0.1  # of delta


@dataclass(frozen=True)
class _Losses:
    """Mass `masses[i]` at loss `(first + i) * spacing`, and `infinite` at infinity."""

    first: int
    masses: np.ndarray
    infinite: float
    spacing: float

    @property
    def values(self) -> np.ndarray:
        return (self.first + np.arange(len(self.masses))) * self.spacing

    def deltas(self) -> np.ndarray:
        """The privacy curve at each of `values`."""
        values, masses = self.values[::-1], self.masses[::-1]
        with np.errstate(divide="ignore"):
            discounted = np.exp(np.logaddexp.accumulate(np.log(masses) - values) + values)
        return (self.infinite + np.cumsum(masses) - discounted)[::-1]

    def epsilon(self, delta: float) -> float:
        if self.infinite > delta / 2:
            return math.inf
        deltas = self.deltas()
        above = np.flatnonzero(deltas > delta)
        if not len(above):
            return max(self.first * self.spacing, 0.0)
        last = above[-1]
        # Between grid points the curve is linear in exp(epsilon).
        part = (deltas[last] - delta) / (deltas[last] - deltas[last + 1])
        return max((self.first + last + 1) * self.spacing + math.log(part + (1 - part) * math.exp(-self.spacing)), 0.0)


def epsilon(rate: float, noise: float, steps: int, mu: float, delta: float) -> float:
    """The epsilon of `steps` sampled Gaussian steps, and one plain Gaussian mechanism of strength `mu`.

    It is infinite where delta is too small for floating point to certify.
    """
    if rate == 1:
        return gaussian.epsilon_of(math.sqrt(steps / noise**2 + mu**2), delta)
    parts = [(rate, noise, steps), *([(1.0, 1 / mu, 1)] if mu else [])]
    return float(max(losses.epsilon(delta) for losses in _compose(parts, delta)))


def envelope_epsilon(rate: float, noise: float, steps: int, mu: float, delta: float) -> float:
    """Like `epsilon`, but still valid when the rate and steps were chosen from an earlier noisy answer.

    Loss distributions compose only when each is fixed beforehand. So training is bounded by one Gaussian curve, plus
    a slack in delta, which holds whichever rate was chosen; Gaussian curves then compose exactly.
    """
    slack = ENVELOPE_SLACK * delta
    training_mu = 0.0
    for losses in _compose([(rate, noise, steps)], delta):
        if losses.infinite > slack / 2:
            return math.inf
        excess = (losses.deltas() - slack) / (1 - slack)  # a slack composed with a Gaussian covers just this much
        epsilons = losses.values + losses.spacing  # both curves fall with epsilon, so this covers the cell between
        binding = (excess > 0) & (epsilons > 0)
        training_mu = max(training_mu, gaussian.mu_covering(epsilons[binding], excess[binding]))
    return gaussian.epsilon_of(math.hypot(training_mu, mu), delta - slack)


def _compose(parts: Sequence[tuple[float, float, int]], delta: float) -> list[_Losses]:
    """The composed losses when a person is removed, and when one is added. A part is (rate, noise, repeats)."""
    repeats = [count for _, _, count in parts]
    tail = delta * _TAIL_SHARE
    reach = -float(ndtri(tail / sum(repeats)))
    spacing, deviation = _scale(parts, reach)
    while True:
        directions = list(zip(*(_discretise(rate, noise, spacing, reach) for rate, noise, _ in parts), strict=True))
        windows = [_window(losses, repeats, tail, deviation) for losses in directions]
        cells = max(high - low for low, high in windows)
        if cells <= 2 * _MOST_CELLS:
            return [
                _convolve(losses, repeats, *window, tail) for losses, window in zip(directions, windows, strict=True)
            ]
        spacing *= cells / _MOST_CELLS


def _scale(parts: Sequence[tuple[float, float, int]], reach: float) -> tuple[float, float]:
    """A grid spacing that adds about a thousandth to the total loss's variance, and that loss's deviation."""
    normal = np.linspace(-reach, reach, 401)
    density = np.exp(-(normal**2) / 2) / np.exp(-(normal**2) / 2).sum()
    variance = span = 0.0
    for rate, noise, count in parts:
        losses = privacy_loss(np.concatenate([noise * normal, 1 + noise * normal]), rate, noise)
        weights = np.concatenate([(1 - rate) * density, rate * density])
        variance += count * float(weights @ (losses - weights @ losses) ** 2)
        span = max(span, float(np.ptp(losses)))
    deviation, steps = math.sqrt(variance), sum(count for _, _, count in parts)
    return max(deviation / max(16 * math.sqrt(steps), 400), span / _MOST_CELLS), deviation


def _discretise(rate: float, noise: float, spacing: float, reach: float) -> tuple[_Losses, _Losses]:
    low, high = privacy_loss(np.array([-reach * noise, 1 + reach * noise]), rate, noise)
    first, last = math.floor(low / spacing), math.ceil(high / spacing)
    grid = np.arange(first, last + 1) * spacing
    with np.errstate(divide="ignore", over="ignore"):  # the output at which the loss reaches each grid point
        log_excess = grid + np.log1p(-np.minimum(np.exp(np.log1p(-rate) - grid), 1))
    edges = np.concatenate([[-np.inf], 0.5 + noise**2 * (log_excess - math.log(rate)), [np.inf]])
    absent = _normal_masses(edges / noise)
    present = (1 - rate) * absent + rate * _normal_masses((edges - 1) / noise)
    return _connect(present, absent, first, spacing), _connect(absent[::-1], present[::-1], -last, spacing)


def _normal_masses(edges: np.ndarray) -> np.ndarray:
    """The standard normal's mass between edges, taken from the nearer tail so that small ones keep their digits."""
    return np.where(edges[:-1] > 0, -np.diff(ndtr(-edges)), np.diff(ndtr(edges)))


def _connect(upper: np.ndarray, lower: np.ndarray, first: int, spacing: float) -> _Losses:
    """Split each cell between its two ends so that both distributions keep their mass. The outer cells are tails."""
    inside = upper[1:-1]
    with np.errstate(divide="ignore"):
        floor = np.exp(np.log(lower[1:-1]) + (first + np.arange(len(inside))) * spacing)
    raised = np.clip((inside - floor) / -math.expm1(-spacing), 0, inside)
    return _Losses(first, np.append(inside - raised, 0) + np.append(upper[0], raised), float(upper[-1]), spacing)


def _window(parts: Sequence[_Losses], repeats: Sequence[int], tail: float, deviation: float) -> tuple[int, int]:
    """Grid points outside which the sum has at most `tail` on each side, by Chernoff's bound."""
    slopes = np.array([0.03, 0.1, 0.3, 1, 2.5, 6]) / deviation
    slopes = np.concatenate([-slopes, slopes])
    log_moments = np.zeros(len(slopes))
    for losses, count in zip(parts, repeats, strict=True):
        held = losses.masses > 0
        terms = slopes[:, None] * losses.values[held] + np.log(losses.masses[held])
        peak = terms.max(axis=1)
        log_moments += count * (peak + np.log(np.exp(terms - peak[:, None]).sum(axis=1)))
    bounds = (log_moments - math.log(tail)) / slopes / parts[0].spacing
    return math.floor(bounds[slopes < 0].max()), math.ceil(bounds[slopes > 0].min())


def _convolve(parts: Sequence[_Losses], repeats: Sequence[int], low: int, high: int, tail: float) -> _Losses:
    size = 1 << (high - low + 1).bit_length()
    transform = np.ones(size // 2 + 1, complex)
    infinite = tail + _ROUNDING_PER_STEP * sum(repeats)  # mass above the window wraps round to its bottom
    for losses, count in zip(parts, repeats, strict=True):
        wrapped = np.bincount((losses.first + np.arange(len(losses.masses))) % size, losses.masses, size)
        transform *= np.fft.rfft(wrapped) ** count
        infinite += count * losses.infinite
    return _Losses(low, np.roll(np.fft.irfft(transform, size), -low % size).clip(min=0), infinite, parts[0].spacing)
