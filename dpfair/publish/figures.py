"""The model card's figures, all worked out from one noisy histogram of group, label and correctness."""

from dataclasses import dataclass

import numpy as np

from dpfair.data.dataset import Data
from dpfair.privacy.budget import Query

Z = 1.96  # margins cover 95% of the noise
WIDEST_MARGIN = 0.25


@dataclass(frozen=True)
class Rate:
    value: float
    margin: float

    def __str__(self) -> str:
        return "too few" if self.margin > WIDEST_MARGIN else f"{self.value:.1%} ± {self.margin * 100:.1f}"


@dataclass(frozen=True, eq=False)
class Figures:
    """`counts[group, label, correct]`, with the rows that have no group last."""

    counts: np.ndarray
    noise: float
    inputs: int  # the model's

    @classmethod
    def measure(
        cls, data: Data, rows: np.ndarray, predictions: np.ndarray, query: Query, generator: np.random.Generator
    ) -> "Figures":
        """`rows` holds one row a person, so each adds 1 to one cell."""
        shape = len(data.group_names) + 1, len(data.class_names), 2
        labels = data.labels[rows]
        cells = np.ravel_multi_index((data.groups[rows] % shape[0], labels, predictions == labels), shape)
        exact = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
        return cls(query.answer(exact, generator), query.noise_multiplier, data.features.shape[0])

    def rates(self, group: int | None = None) -> dict[str, Rate]:
        """Of one group, or of everyone."""
        counts = self.counts if group is None else self.counts[group : group + 1]
        wrong, right = counts[..., 0], counts[..., 1]
        rates = {"Accuracy": self._rate(right, wrong)}
        if counts.shape[1] == 2:
            rates["Acceptance rate"] = self._rate(np.r_[wrong[:, 0], right[:, 1]], np.r_[right[:, 0], wrong[:, 1]])
            rates["True positive rate"] = self._rate(right[:, 1], wrong[:, 1])
            rates["False positive rate"] = self._rate(wrong[:, 0], right[:, 0])
        return rates

    def share(self, group: int) -> Rate:
        return self._rate(self.counts[group], np.delete(self.counts, group, axis=0))

    def gap(self, name: str) -> Rate | None:
        """The largest difference between the groups whose rate can be told."""
        rates = [self.rates(group)[name] for group in range(len(self.counts) - 1)]
        known = sorted((rate for rate in rates if rate.margin <= WIDEST_MARGIN), key=lambda rate: rate.value)
        if len(known) < 2:
            return None
        return Rate(known[-1].value - known[0].value, float(np.hypot(known[0].margin, known[-1].margin)))

    @property
    def commonest(self) -> int:
        return int(self.counts.sum(axis=(0, 2)).argmax())

    @property
    def baseline(self) -> Rate:
        """The accuracy of always predicting the commonest label."""
        return self._rate(self.counts[:, self.commonest], np.delete(self.counts, self.commonest, axis=1))

    @property
    def beats_baseline(self) -> bool:
        """Whether it gets more of the other labels right than of the commonest wrong, beyond what luck explains."""
        gained, lost = np.delete(self.counts, self.commonest, axis=1)[..., 1], self.counts[:, self.commonest, 0]
        contested = max(gained.sum() + lost.sum(), 0)
        noise = (self.noise**2 * (gained.size + lost.size) + contested) ** 0.5
        # These are the training rows. On labels drawn by lot, private models were measured to gain about this much.
        overfitting = 0.5 * (contested * np.clip(self.counts.sum() / 8, 0, self.inputs)) ** 0.5
        return bool(gained.sum() - lost.sum() > overfitting + Z * noise)

    def _rate(self, hits: np.ndarray, misses: np.ndarray) -> Rate:
        total = hits.sum() + misses.sum()
        if total <= Z * self.noise * (hits.size + misses.size) ** 0.5:
            return Rate(0.0, np.inf)
        value = float(np.clip(hits.sum() / total, 0, 1))
        return Rate(value, Z * self.noise * ((1 - value) ** 2 * hits.size + value**2 * misses.size) ** 0.5 / total)
