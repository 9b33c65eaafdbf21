"""The base of the `fairness` group: hooks before, during and after training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from dpfair.data.dataset import Data
from dpfair.data.persons import one_row_each
from dpfair.engine.batch import Objective
from dpfair.errors import UserError
from dpfair.fairness.decision import Decision
from dpfair.privacy.budget import Privacy, Query
from dpfair.privacy.randomness import Randomness

Criterion = Literal["parity", "equal_opportunity", "equalized_odds"]
Gap = Annotated[float, Field(ge=0, le=1)]

GAP_COLUMNS: dict[Criterion, str] = {
    "parity": "acceptance_rate_difference",
    "equal_opportunity": "equal_opportunity_difference",
    "equalized_odds": "equalized_odds_difference",
}


@dataclass
class Evidence:
    """A mitigation's one view of the training rows: a histogram, noised when the run is private.

    Whatever is worked out from it, notices included, is covered by the query and safe to publish.
    """

    persons: float  # exact in a study, noisy in a release
    step_noise: float  # the deviation of the counts that `adjust` takes
    _data: Data
    _rows: np.ndarray
    _query: Query | None
    _private: bool
    _randomness: Randomness
    _probabilities: Callable[[np.ndarray], np.ndarray] | None = None
    notices: list[str] = field(default_factory=list)
    _spent: float = 0.0

    @property
    def group_names(self) -> tuple[str, ...]:
        return self._data.group_names

    @property
    def classes(self) -> int:
        return len(self._data.class_names)

    @property
    def noise(self) -> float:
        """The standard deviation of each cell of a histogram that takes the whole query."""
        return self._query.noise_multiplier if self._query else 0.0

    def after_training(self, probabilities: Callable[[np.ndarray], np.ndarray]) -> "Evidence":
        return replace(self, _probabilities=probabilities, notices=list(self.notices))

    def histogram(self, edges: Sequence[np.ndarray] = (), by_label: bool = True, part: float = 1.0) -> np.ndarray:
        """Count persons by (group, label, score bin). The last group holds the rows without one.

        `edges` has a sorted row of equal length for each group; bins are closed on the right, and without edges there
        is one. Several calls may split the query into parts that sum to 1, each with noise `noise / sqrt(part)`.
        """
        generator = self._randomness.generator(f"mitigation {self._spent}")
        self._spent += part
        if self._private and (self._query is None or self._spent > 1 + 1e-9):
            raise RuntimeError("This histogram is not paid for. Declare it in the mitigation's `query`.")
        rows = one_row_each(self._data.persons, self._rows, generator)
        shape = (len(self.group_names) + 1, self.classes if by_label else 1, len(edges[0]) + 1 if len(edges) else 1)
        groups = self._data.groups[rows] % shape[0]
        cells = (groups * shape[1] + self._data.labels[rows] * by_label) * shape[2]
        if len(edges):
            assert self._probabilities is not None
            scores = np.nan_to_num(self._probabilities(rows)[:, 1])
            for group, own in enumerate(edges):
                members = np.flatnonzero(groups == group)
                cells[members] += np.searchsorted(own, scores[members])
        exact = np.bincount(cells, minlength=np.prod(shape)).reshape(shape).astype(np.float64)
        return self._query.answer(exact, generator, sensitivity=part**-0.5) if self._query else exact


class Mitigation(Objective):
    """No mitigation.

    A subclass overrides `initial_state` with `adjust` or `weigh` (during training), or `decide` (after it).
    """

    needs_group: ClassVar[bool] = False  # whether prediction reads the group
    two_classes_only: ClassVar[bool] = False

    def query(self, privacy: Privacy, persons: float, groups: int) -> Query | None:
        """What this mitigation's histogram costs in a private run."""
        return None

    @property
    def unaccounted(self) -> str | None:
        """What, if anything, it reads from the rows without paying."""
        return None

    @property
    def promise(self) -> tuple[str, float] | None:
        """The result column that it keeps small, and the bound on it."""
        return None

    def check(self, data: Data) -> None:
        """Refuse data that it cannot work on, before any training."""
        if type(self) is Mitigation:
            return
        if len(data.group_names) < 2 or data.group_classes:
            raise UserError(f"fairness={self.name} needs at least two groups of people. Check dataset.groups.")
        if self.two_classes_only and len(data.class_names) != 2:
            raise UserError(
                f"fairness={self.name} needs two classes, not {len(data.class_names)}. "
                "Use fairness=rate_constraint or fairness=reweighing."
            )

    def initial_state(self, evidence: Evidence) -> dict[str, np.ndarray]:
        """One run's `batch.state` at the first step."""
        return {}

    def review(self, state: dict[str, np.ndarray], evidence: Evidence) -> None:
        """Add to `evidence.notices` what the state after the last step shows."""

    def decide(self, evidence: Evidence) -> Decision:
        """How the trained model's probabilities become predictions."""
        return Decision()


class BoundedMitigation(Mitigation):
    """A mitigation that aims to keep one gap within a bound."""

    metric: Criterion
    """The gap to close: of acceptance rates, of true positive rates, or of both true and false positive rates."""
    bound: Gap
    """The largest gap wanted between any two groups."""

    @property
    def promise(self) -> tuple[str, float]:
        return GAP_COLUMNS[self.metric], self.bound

    def report(self, evidence: Evidence, reached: float, errors: np.ndarray) -> None:
        """Say so if the bound was not met. `errors` are the noise's deviations on each group's rate."""
        limit = max(self.bound, 0.01)
        small = [name for name, error in zip(evidence.group_names, errors, strict=True) if error > limit]
        if small:
            evidence.notices.append(
                f"fairness={self.name}: too small for the noise at this budget: {'; '.join(small)}. The bound may not "
                "hold for them. A larger privacy.epsilon or fewer, larger groups would help."
            )
        if reached > self.bound + 0.005:
            evidence.notices.append(
                f"fairness={self.name} did not meet the bound {self.bound:g} on {self.metric}: "
                f"it reached about {reached:.2f} on the training rows."
            )
