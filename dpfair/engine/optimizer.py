"""The `optimizer` group: how batches are drawn and weights updated, and the base of every clipping rule."""

import math
from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, model_validator

from dpfair.config import Choice, Count, Positive
from dpfair.engine.batch import Array, Batch
from dpfair.privacy.ledger import Schedule

Bound = Annotated[float, Field(ge=1e-6, le=1e9)]  # squares of these stay inside float32


class Optimizer(Choice):
    """Training without privacy, on shuffled batches."""

    private: ClassVar[bool] = False

    update: Literal["sgd", "adam"]
    """Plain gradient descent, or Adam."""
    lr: Positive | None
    """The learning rate. Null takes one that suits the model without privacy: 0.02 for `logistic`, or else 0.003."""
    schedule: Literal["constant", "linear"]
    """Keep the rate, or let it fall to zero over the run."""
    batch_size: Count
    """Rows in a batch; in a private run, the expected number."""
    epochs: Count | None
    """Passes over the training rows. When set, it replaces `steps`."""
    steps: Count | None
    """The number of updates, where `epochs` is null."""
    sampling: Literal["exact", "whole_epochs"]
    """A private run's sampling rate: batch / rows, or 1 / ceil(rows / batch) as in Demelius et al."""

    @model_validator(mode="before")
    @classmethod
    def _one_length(cls, values: Any) -> Any:
        if values.get("epochs") is not None:
            return {**values, "steps": None}
        if values.get("steps") is None:
            raise ValueError("set optimizer.epochs or optimizer.steps")
        return values

    def schedule_for(self, rows: float) -> Schedule:
        """The rate and steps for this many rows, before any noise is calibrated."""
        batches = math.ceil(rows / self.batch_size)
        whole = self.sampling == "whole_epochs"
        rate = 1 / batches if whole else min(self.batch_size / rows, 1.0)
        per_epoch = batches if whole or not self.private else 1 / rate
        steps = self.steps or max(round((self.epochs or 1) * per_epoch), 1)
        return Schedule(rate, steps, rate * rows)

    def initial_state(self, groups: int) -> dict[str, np.ndarray]:
        """One run's `batch.state` at the first step."""
        return {}

    def step_noise(self, joint: float) -> float | None:
        """The noise on this rule's counts, given the joint multiplier; None if it takes no counts."""
        return None


class ClippingRule(Optimizer):
    """A private method: a function from per-example gradient norms to the scales of those gradients.

    Runs of one rule train as a stack, so inside `scales` and `bound` every float field of `self` is a column with a
    row per run. Arrays are NumPy's on a CPU and torch's on a GPU: use operators and `batch.xp`, and never branch on
    their values. An example's scale may depend on its own row, on `batch.state` and on `batch.noisy_counts`.
    """

    private: ClassVar[bool] = True

    clip: Bound
    """The largest norm that one example's gradient may keep."""

    @abstractmethod
    def scales(self, batch: Batch) -> Array:
        """A factor for each example, such that factor x norm never exceeds `bound`."""

    def bound(self, batch: Batch) -> Array:
        """The sensitivity that this step's noise must cover. It is read after `scales`."""
        return self.clip


class CountingRule(ClippingRule):
    """A rule that calls `batch.noisy_counts` once a step. The counts are paid for inside epsilon."""

    count_noise: Positive | None
    """The noise on each count. Null takes the larger of 10 and three times the joint noise multiplier."""

    def step_noise(self, joint: float) -> float:
        return self.count_noise or max(10.0, 3 * joint)
