"""What a clipping rule or a mitigation sees of one step."""

from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Protocol

from dpfair.config import Choice

Array = Any  # NumPy's on a CPU, torch's on a GPU


class Counter(Protocol):
    def __call__(self, cells: Array, size: int, shares: Array | None) -> Array: ...


@dataclass(slots=True)
class Batch:
    """Per-example arrays have the shape (runs, examples). Some examples are padding, and count for nothing."""

    xp: ModuleType  # numpy or torch
    _rows: Array
    _labels: Array
    _groups: Array
    group_count: int
    expected_size: Array  # (runs, 1): divide by this, never by the number of examples drawn
    logits: Array  # (runs, examples, outputs)
    norms: Array = None  # of each example's gradient; not yet known when an objective is called
    state: dict[str, Array] = field(default_factory=dict)  # (runs, ...); update it from noisy counts only
    counter: Counter | None = None

    @property
    def labels(self) -> Array:
        return self.xp.take(self._labels, self._rows)

    @property
    def groups(self) -> Array:
        """From 0 to `group_count`, where the last means "no group"."""
        return self.xp.take(self._groups, self._rows)

    def noisy_counts(self, cells: Array, size: int = 2) -> Array:
        """How many examples have each value of `cells` (booleans, or integers below `size`), as (runs, size)."""
        return self.noisy_shares(cells, size, None)[..., 0]

    def noisy_shares(self, cells: Array, size: int, shares: Array | None) -> Array:
        """Like `noisy_counts`, where each example is split over a last axis by shares that sum to at most 1."""
        counter, self.counter = self.counter, None
        if counter is None:
            raise RuntimeError("These counts are not paid for. A CountingRule may count once a step, others never.")
        return counter(cells, size, shares)

    def lookup(self, table: Array, cells: Array) -> Array:
        """Each example's entry in its run's `table`, which is (runs, size, ...)."""
        return table[self.xp.arange(len(table), device=table.device)[:, None], cells]


class Objective(Choice):
    """What is minimised: cross-entropy, unless a subclass adjusts each example's loss."""

    def adjust(self, batch: Batch, gradients: Array) -> Array:
        """Change the gradients of each example's loss with respect to its logits. Clipping comes afterwards.

        Float fields of `self` are columns here, as in a clipping rule.
        """
        return gradients

    def step_noise(self, joint: float) -> float | None:
        """The noise on the counts that `adjust` takes, given the joint multiplier; None if it takes none."""
        return None

    @property
    def adjusts(self) -> bool:
        return type(self).adjust is not Objective.adjust
