"""The ledger: every mechanism that reads the rows, and the noise that makes their total meet the budget."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Any

from dpfair.errors import UserError
from dpfair.privacy import gaussian, pld, rdp
from dpfair.privacy.budget import Privacy, Query

_TIGHT = {"pld": pld.epsilon, "gdp": pld.envelope_epsilon}
_NOISE_RANGE = (0.05, 1e7)
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Schedule:
    """How a run samples and noises. The sampler, the step, the accountant and the results all read this object."""

    sample_rate: float
    steps: int
    expected_batch: float  # the divisor of every private step, whatever batch was drawn
    noise_multiplier: float | None = None  # the joint one, of the gradient and any counts on the same batch

    def gradient_noise(self, count_noises: dict[str, float]) -> float:
        """The gradient's own multiplier, once the counts named by their config keys have had their part.

        Queries on one batch are one Gaussian mechanism, whose inverse squared multipliers add up.
        """
        assert self.noise_multiplier is not None
        left = self.noise_multiplier**-2 - sum(noise**-2 for noise in count_noises.values())
        if left <= 0:
            key = min(count_noises, key=count_noises.__getitem__)
            raise UserError(
                f"{key}={count_noises[key]:g} is too small: the noisy counts alone would spend the whole budget. "
                f"Raise it to about {3 * self.noise_multiplier:.3g}, or set {key}=null to have it chosen."
            )
        return left**-0.5


@dataclass(frozen=True)
class Ledger:
    epsilon: float
    delta: float
    accountant: str  # the one that gave this epsilon
    training: Schedule
    queries: tuple[Query, ...]

    def to_dict(self) -> dict[str, Any]:
        parts = [{"mechanism": "gaussian", **asdict(query)} for query in self.queries]
        parts.append({"mechanism": "poisson_sampled_gaussian", "name": "training", **asdict(self.training)})
        return {"epsilon": self.epsilon, "delta": self.delta, "accountant": self.accountant, "parts": parts}


def account(
    training: Schedule, queries: Sequence[Query], delta: float, accountant: str, order: float | None = None
) -> Ledger:
    """Price a training and the one-off queries together. `order` fixes the Renyi order, where one is used."""
    assert training.noise_multiplier is not None
    mu = math.sqrt(sum(query.noise_multiplier**-2 for query in queries))
    left = delta - sum(query.delta for query in queries)
    spent = training.sample_rate, training.noise_multiplier, training.steps, mu, left
    epsilon = math.inf if accountant == "rdp" else _TIGHT[accountant](*spent)
    if math.isinf(epsilon):  # the tight accountants say so where delta is too small for floating point
        accountant, epsilon = "rdp", rdp.epsilon(*spent, order)
    return Ledger(epsilon, delta, accountant, training, tuple(queries))


@lru_cache(maxsize=65_536)
def calibrate(privacy: Privacy, training: Schedule, queries: tuple[Query, ...] = (), adaptive: bool = False) -> Ledger:
    """Find the training noise at which the total is between 99.9% and 100% of the budget.

    `adaptive` says that the schedule came from a noisy answer, as a release's does from its noisy row count. What is
    proven then is only what was fixed before that answer: the budget, and a Renyi order that follows from it.
    """
    mu = gaussian.mu_of(privacy.epsilon, privacy.delta)
    accountant = "gdp" if adaptive and privacy.accountant == "pld" else privacy.accountant
    order = rdp.best_order(mu, privacy.delta) if adaptive else None

    def price(noise: float) -> Ledger:
        return account(replace(training, noise_multiplier=noise), queries, privacy.delta, accountant, order)

    # The central limit of many sampled steps (Bu et al. 2020) is a close first guess.
    strength = mu**2 / (training.steps * training.sample_rate**2)
    ledger = _search(price, privacy.epsilon, guess=math.log1p(strength) ** -0.5)
    if ledger is None:
        names = ", ".join(query.name for query in queries)
        raise UserError(f"The one-off queries ({names}) leave no budget for training. Lower their shares.")
    return replace(ledger, epsilon=privacy.epsilon) if adaptive else ledger


def _search(price: Callable[[float], Ledger], target: float, guess: float) -> Ledger | None:
    """A bracketed secant search on log epsilon against log noise, which is nearly a straight line."""
    low, high = (math.log(noise) for noise in _NOISE_RANGE)
    point, slope = min(max(math.log(guess), low), high), -1.5
    best, previous = None, None
    for _ in range(60):
        ledger = price(math.exp(point))
        if ledger.epsilon <= target:
            best, high = ledger, point
            if ledger.epsilon >= target * (1 - _TOLERANCE):
                break
        else:
            low = point
        if high - low < 1e-7:
            break
        miss = math.log(max(ledger.epsilon, 1e-12) / (target * (1 - _TOLERANCE / 2)))
        if previous is not None:
            slope = min((miss - previous[1]) / (point - previous[0]), -0.05)
        previous = point, miss
        point -= min(max(miss / slope, -1.0), 1.0)
        if not low < point < high:
            point = (low + high) / 2
    return best
