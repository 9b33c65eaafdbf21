"""The exact privacy curve of the Gaussian mechanism (Balle and Wang 2018), with mu = sensitivity / noise."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import log_ndtr, ndtr


def delta_of(mu: float, epsilon: np.ndarray | float) -> np.ndarray:
    return ndtr(mu / 2 - epsilon / mu) - np.exp(epsilon + log_ndtr(-mu / 2 - epsilon / mu))


@cache
def mu_of(epsilon: float, delta: float) -> float:
    """The largest mu that is (epsilon, delta)-private."""
    return _bisect(lambda mu: delta_of(mu, epsilon) <= delta, good=1e-9, bad=1e3)


def mu_covering(epsilons: np.ndarray, deltas: np.ndarray) -> float:
    """The smallest mu whose curve lies on or above all the given points."""
    return _bisect(lambda mu: (delta_of(mu, epsilons) >= deltas).all(), good=1e3, bad=1e-9)


def epsilon_of(mu: float, delta: float) -> float:
    return _bisect(lambda epsilon: delta_of(mu, epsilon) <= delta, good=mu * (mu / 2 + 40), bad=0.0)


def _bisect(holds: Callable[[float], object], good: float, bad: float) -> float:
    for _ in range(64):
        middle = (good + bad) / 2
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    return good
