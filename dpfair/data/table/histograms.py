"""Noisy histograms: the only way that learning an encoding looks at the rows.

Each person adds 1 to at most one bin of each histogram, so d histograms have an L2 sensitivity of sqrt(d).
Gaussian mechanisms compose by adding (sensitivity / noise)^2, also when later ones are chosen from earlier answers.
A query can therefore be spent in portions that sum to 1, and is still one Gaussian mechanism to the accountant.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import ndtri

from dpfair.data.table.cells import texts
from dpfair.privacy.budget import Query
from dpfair.privacy.randomness import Randomness

FEWEST = 5  # however small the noise, a value of fewer people is not a category


@dataclass(frozen=True)
class Histograms:
    """The noise for a fixed number of histograms."""

    purpose: str
    noise: float  # the standard deviation on each count
    threshold: float  # the noisy count that a key which is not public must reach
    fewest: float  # so few people do not count, however small the noise
    randomness: Randomness

    def counts(self, name: str, exact: np.ndarray) -> np.ndarray:
        """Count in bins that do not depend on the rows, except through earlier noisy answers."""
        generator = self.randomness.generator(f"{self.purpose}: {name}")
        return exact + generator.normal(scale=self.noise, size=np.shape(exact))

    def common(self, name: str, keys: pa.Array, index: np.ndarray, public: Sequence[str] = ()) -> dict[str, float]:
        """The noisy counts of the common keys in `keys[index]`, and of all `public` ones, sorted by key."""
        public = list(dict.fromkeys(public))
        distinct = pc.dictionary_encode(pa.concat_arrays([texts(public), keys]))
        codes = distinct.indices.to_numpy()[len(public) :]
        exact = np.bincount(codes[index], minlength=len(distinct.dictionary))
        is_public = np.arange(len(exact)) < len(public)
        # A key that nobody here has must have no chance to pass, though other rows of the file may hold it.
        present = np.flatnonzero(is_public | (exact > 0))
        noisy = self.counts(name, exact[present])
        passed = is_public[present] | (noisy >= self.threshold)
        return dict(
            sorted(zip(distinct.dictionary.take(present[passed]).tolist(), noisy[passed].tolist(), strict=True))
        )

    @property
    def significant(self) -> float:
        """A noisy count that an empty bin seldom reaches."""
        return max(3.5 * self.noise, self.fewest)


class Allowance:
    """A query that is spent in portions. Without a query the counts are exact."""

    def __init__(self, query: Query | None, randomness: Randomness) -> None:
        self._query, self._randomness, self._spent = query, randomness, 0.0

    def spend(self, purpose: str, portion: float, histograms: int, fewest: float = FEWEST) -> Histograms:
        self._spent += portion
        if self._spent > 1 + 1e-12:
            raise RuntimeError(f"{purpose} would overspend its query")
        if self._query is None:
            return Histograms(purpose, 0.0, fewest, fewest, self._randomness)
        histograms = max(histograms, 1)
        noise = self._query.noise_multiplier * math.sqrt(histograms / portion)
        # A person may be alone with a key in every histogram. By the union bound, the chance that any of those
        # keys passes is at most this portion of the query's delta.
        threshold = 1 - noise * ndtri(self._query.delta * portion / histograms)
        return Histograms(purpose, noise, max(threshold, fewest), fewest, self._randomness)
