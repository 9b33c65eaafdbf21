"""What a clipping rule or a mitigation sees of one step."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType
from typing import Any

from dpfair.config import Choice

Array = Any  # NumPy's on a CPU, torch's on a GPU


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
    counter: Callable[[Array, int], Array] | None = None

    @property
    def labels(self) -> Array:
        return self._labels.take(self._rows)

    @property
    def groups(self) -> Array:
        """From 0 to `group_count`, where the last means "no group"."""
        return self._groups.take(self._rows)

    def noisy_counts(self, cells: Array, size: int = 2) -> Array:
        """How many examples have each value of `cells` (booleans, or integers below `size`), as (runs, size)."""
        counter, self.counter = self.counter, None
        if counter is None:
            raise RuntimeError("These counts are not paid for. A CountingRule may count once a step, others never.")
        return counter(cells, size)

    def lookup(self, table: Array, cells: Array) -> Array:
        """Each example's entry in its run's row of `table`, which is (runs, size)."""
        if len(table) > 1:
            cells = cells + _row_starts(self.xp, *table.shape, table.device)
        return table.take(cells)


@cache  # never evicted, since a CUDA graph may hold its address
def _row_starts(xp: ModuleType, runs: int, size: int, device: Hashable) -> Array:
    return xp.arange(0, runs * size, size, device=device)[:, None]


class Objective(Choice):
    """What is minimised: cross-entropy, unless a subclass adjusts each example's loss."""

    def adjust(self, batch: Batch, gradients: Array) -> Array:
        """Change the gradients of each example's loss with respect to its logits. Clipping comes afterwards.

        Float fields of `self` are columns here, as in a clipping rule.
        """
        return gradients

    def weigh(self, batch: Batch) -> tuple[Array, Array] | None:
        """A weight for each example's gradient after clipping, and each run's largest possible one.

        The noise grows with the largest.
        """
        return None

    def settle(self, xp: ModuleType, state: dict[str, Array], done: int) -> None:
        """Change `state` in place after `done` steps, away from the batch. It may branch, and so skip slow work."""

    def step_noise(self, joint: float) -> float | None:
        """The noise on the counts that `adjust` takes, given the joint multiplier; None if it takes none."""
        return None

    @property
    def adjusts(self) -> bool:
        """Whether it changes training at all."""
        return type(self).adjust is not Objective.adjust or type(self).weigh is not Objective.weigh
