"""One model in a stack: everything that the engine needs to train it."""

from dataclasses import dataclass, field

import numpy as np

from dpfair.engine.batch import Objective
from dpfair.engine.optimizer import Optimizer
from dpfair.privacy.ledger import Schedule
from dpfair.privacy.randomness import Randomness


@dataclass(frozen=True)
class Noise:
    """The noise multipliers of the queries that share a batch."""

    gradient: float = 0.0
    rule: float | None = None  # None where that query is never made
    objective: float | None = None

    @classmethod
    def divide(cls, schedule: Schedule, optimizer: Optimizer, objective: Objective) -> "Noise":
        """Share out the schedule's joint multiplier. Without privacy, an objective's counts are exact."""
        joint = schedule.noise_multiplier
        if joint is None:
            return cls(objective=0.0)
        counts = {
            "optimizer.count_noise": optimizer.step_noise(joint),
            "fairness.count_noise": objective.step_noise(joint),
        }
        return cls(
            schedule.gradient_noise({key: noise for key, noise in counts.items() if noise is not None}),
            *counts.values(),
        )


@dataclass(frozen=True, eq=False)
class Member:
    optimizer: Optimizer
    objective: Objective
    schedule: Schedule
    noise: Noise
    rows: np.ndarray
    randomness: Randomness
    state: dict[str, np.ndarray] = field(default_factory=dict)  # the objective's, at the first step
    early_stops: tuple[int, ...] = ()  # step counts at which shorter runs take their weights from this one

    @property
    def stops(self) -> set[int]:
        return {*self.early_stops, self.schedule.steps}
