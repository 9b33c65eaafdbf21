"""From right guesses about canaries to a lower bound on epsilon (Steinke, Nasr and Jagielski 2023)."""

import numpy as np
from scipy.special import bdtrc, expit


def p_value(canaries: int, guesses: int, right: int, epsilon: float, delta: float) -> float:
    """At most how often an (epsilon, delta)-private training lets this many guesses be right."""
    at_least = bdtrc(np.arange(right - 1, -2, -1), guesses, expit(epsilon))  # right, right - 1, ..., 0
    spill = (at_least[1:] - at_least[0]) / np.arange(1, right + 1)
    return min(float(at_least[0] + 2 * canaries * delta * spill.max(initial=0)), 1.0)


def lower_bound(canaries: int, guesses: int, right: int, delta: float, level: float) -> float:
    """The largest epsilon that the guesses rule out. It is above the truth with a chance of at most `level`."""
    rejected, possible = 0.0, 16.0
    while possible - rejected > 2e-4:
        middle = (rejected + possible) / 2
        if p_value(canaries, guesses, right, middle, delta) < level:
            rejected = middle
        else:
            possible = middle
    return rejected
