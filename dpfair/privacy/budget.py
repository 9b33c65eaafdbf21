"""A privacy budget, and the one-off noisy queries that take a share of it."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from dpfair.config import Choice
from dpfair.privacy.gaussian import mu_of


@dataclass(frozen=True)
class Query:
    """One Gaussian mechanism over all training rows, such as a noisy histogram."""

    name: str
    noise_multiplier: float  # the noise's standard deviation, divided by the L2 sensitivity
    delta: float = 0.0  # the chance, outside the Gaussian's own curve, that a rare key passes its threshold

    def answer(self, exact: np.ndarray, generator: np.random.Generator, sensitivity: float = 1.0) -> np.ndarray:
        return exact + generator.normal(scale=self.noise_multiplier * sensitivity, size=np.shape(exact))


class Privacy(Choice):
    """An option of the `privacy` group: the total for the model, its encoding and its mitigation."""

    epsilon: float = Field(ge=0.05, le=100)
    """The budget. Smaller is more private."""
    delta: float = Field(ge=1e-12, le=0.1)
    """The chance that the guarantee fails. Keep it well below 1 / rows."""
    accountant: Literal["pld", "rdp"]
    """`pld` (privacy loss distributions) is tight. `rdp` (Renyi) is what both papers use, and asks for more noise."""

    def query(self, name: str, share: float, delta_share: float = 0.0) -> Query:
        """A query that takes `share` of the budget, measured in (sensitivity / noise) squared.

        Training is then calibrated to what all queries leave, so the total is exact whatever the shares are.
        """
        return Query(name, 1 / (mu_of(self.epsilon, self.delta) * math.sqrt(share)), self.delta * delta_share)
