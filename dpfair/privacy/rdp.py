"""Renyi accounting of the Poisson-sampled Gaussian mechanism (Mironov, Talwar and Zhang 2019)."""

import math
from functools import cache

import numpy as np
from scipy.special import gammaln, xlog1py

_FRACTIONAL = np.arange(11, 110) / 10
# Opacus stops at order 63, which cannot certify an epsilon below 0.103 at delta 1e-5.
_WHOLE = np.unique(np.concatenate([np.arange(11, 64), np.geomspace(64, 2048, 100).round()])).astype(int)
ORDERS = np.concatenate([_FRACTIONAL, _WHOLE])


def epsilon(rate: float, noise: float, steps: int, mu: float, delta: float, order: float | None = None) -> float:
    """The epsilon of `steps` sampled Gaussian steps, and one plain Gaussian mechanism of strength `mu`.

    It is taken at the best of `ORDERS`, unless `order` names one.
    """
    log_moments = np.concatenate([_fractional_moments(rate, noise), _whole_moments(rate, noise)])
    bounds = _epsilons(steps * log_moments / (ORDERS - 1) + ORDERS * mu**2 / 2, delta)
    return max(float(bounds.min() if order is None else bounds[np.searchsorted(ORDERS, order)]), 0.0)


def best_order(mu: float, delta: float) -> float:
    """The order that suits one plain Gaussian mechanism."""
    return float(ORDERS[_epsilons(ORDERS * mu**2 / 2, delta).argmin()])


def _epsilons(divergences: np.ndarray, delta: float) -> np.ndarray:
    """The conversion of Balle et al. 2020, theorem 21."""
    return divergences + np.log1p(-1 / ORDERS) - (math.log(delta) + np.log(ORDERS)) / (ORDERS - 1)


def _fractional_moments(rate: float, noise: float) -> np.ndarray:
    # The integrand is analytic, so the trapezoid rule at this spacing is exact to rounding.
    spacing = min(noise, noise**2) / 2
    points = np.arange(-12 * noise, _FRACTIONAL[-1] + 12 * noise, spacing)
    log_weights = -0.5 * (points / noise) ** 2 + math.log(spacing / (noise * math.sqrt(2 * math.pi)))
    terms = _FRACTIONAL[:, None] * privacy_loss(points, rate, noise) + log_weights
    peak = terms.max(axis=1)
    return peak + np.log(np.exp(terms - peak[:, None]).sum(axis=1))


def privacy_loss(outputs: np.ndarray, rate: float, noise: float) -> np.ndarray:
    """The log ratio of an output's density with a person to its density without."""
    absent = math.log1p(-rate) if rate < 1 else -math.inf
    return np.logaddexp(absent, math.log(rate) + (2 * outputs - 1) / (2 * noise**2))


def _whole_moments(rate: float, noise: float) -> np.ndarray:
    order, k, log_binomial, starts = _binomial_terms()
    terms = log_binomial + k * math.log(rate) + xlog1py(order - k, -rate) + k * (k - 1) / (2 * noise**2)
    peak = np.maximum.reduceat(terms, starts)
    return peak + np.log(np.add.reduceat(np.exp(terms - np.repeat(peak, _WHOLE + 1)), starts))


@cache
def _binomial_terms() -> tuple[np.ndarray, ...]:
    order = np.repeat(_WHOLE, _WHOLE + 1).astype(float)
    k = np.concatenate([np.arange(whole + 1.0) for whole in _WHOLE])
    return order, k, gammaln(order + 1) - gammaln(k + 1) - gammaln(order - k + 1), np.flatnonzero(k == 0)
