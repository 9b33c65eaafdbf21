"""Check a run before any training, and tell the sweep what it costs and what it can share."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dpfair.data.dataset import Fold, FoldRequest
from dpfair.data.features import SparseRows
from dpfair.engine.optimizer import Optimizer
from dpfair.engine.step import stack_key
from dpfair.errors import UserError
from dpfair.fairness.mitigation import Mitigation
from dpfair.privacy.randomness import Randomness
from dpfair.runs.recipe import NO_MITIGATION, Recipe, prepare
from dpfair.runs.run import Run

# Rough costs on one core. They only balance packs and estimate the time left.
_PRODUCT, _INPUT, _UNIT, _PARAMETER, _EXAMPLE, _STEP, _SCORE = 5e-11, 1.2e-10, 1e-9, 9e-10, 6e-8, 4e-6, 1.2e-7
_CPU_STACK_FLOATS, _GPU_STACK_FLOATS = 250_000, 150_000_000


@dataclass(frozen=True, eq=False, slots=True)
class Plan:
    run: Run
    fold: Fold
    recipe: Recipe
    notices: tuple[str, ...]

    @property
    def seconds(self) -> float:
        """The estimated time on one CPU core."""
        shaped, schedule, features = self.recipe.architecture, self.recipe.schedule, self.fold.data.features
        inputs = features.columns.shape[1] if isinstance(features, SparseRows) else math.prod(features.shape)
        example = shaped.products * _PRODUCT + inputs * shaped.first_outputs * _INPUT + shaped.units * _UNIT + _EXAMPLE
        step = schedule.expected_batch * example + shaped.parameters * _PARAMETER + _STEP
        scored = len(self.fold.validation) + len(self.fold.test)
        return schedule.steps * step + scored * (example / 3 + _SCORE) + 1e-3

    @property
    def _floats(self) -> int:
        shaped = self.recipe.architecture
        return int(4 * shaped.parameters + 2.5 * self.recipe.schedule.expected_batch * (shaped.units + 2))

    @property
    def memory(self) -> int:
        """The estimated bytes that it adds to a pack."""
        return 8 * self._floats + 2**20

    def stack_size(self, device: str) -> int:
        """How many such runs are worth training together. On a CPU that is as many as stay in its cache."""
        network = self.recipe.architecture.network
        if network is None or any(layer.kind != "dense" for layer in network.layers):
            return 1
        budget, most = (_CPU_STACK_FLOATS, 64) if device == "cpu" else (_GPU_STACK_FLOATS, 512)
        return min(max(budget // self._floats, 1), most)

    @property
    def _objective(self) -> Mitigation:
        return self.run.fairness if self.run.fairness.adjusts else NO_MITIGATION

    @property
    def stack(self) -> Hashable:
        """Equal for runs that can train side by side and take about as many steps."""
        run = self.run
        length = None if _is_prefix(run.optimizer) else (run.optimizer.epochs, run.optimizer.steps)
        return self.fold.data, run.model, stack_key(run.optimizer), stack_key(self._objective), length

    @property
    def training(self) -> Hashable:
        """Equal for runs that one training serves: they differ only after it, or in where they stop."""
        run = self.run
        length = None if _is_prefix(run.optimizer) else self.recipe.schedule
        return (
            self.fold.data,
            run.model,
            _without_length(run.optimizer),
            self._objective,
            length,
            run.seed,
            run.fold,
            run.folds,
        )


def _is_prefix(optimizer: Optimizer) -> bool:
    """Whether a shorter run is the start of a longer one. Noise and a falling rate both depend on the length."""
    return not optimizer.private and optimizer.schedule == "constant"


@lru_cache(maxsize=65_536)
def _without_length(optimizer: Optimizer) -> Optimizer:
    return optimizer.model_copy(update={"epochs": None, "steps": None})


def plan(run: Run) -> Plan:
    """Load the fold, check the setting and calibrate its noise. Raises UserError for a run that cannot work."""
    if run.fairness.unaccounted and run.experiment != "pannekoek":
        raise UserError(
            f"fairness={run.fairness.name} would leave {run.fairness.unaccounted} outside epsilon. "
            "That exists only inside experiment=pannekoek; remove the override."
        )
    fold = run.dataset.fold(FoldRequest(run.data_dir, run.fold, run.folds, run.seed, run.privacy))
    persons = _persons(fold) if run.optimizer.private else len(fold.train)
    randomness = Randomness(run.seed, run.fold)
    recipe = prepare(
        run.model, run.optimizer, run.privacy, run.fairness, fold.data, fold.train, persons, fold.queries, randomness
    )
    notices = list(fold.notices)
    if run.optimizer.batch_size > persons:
        notices.append(
            f"optimizer.batch_size={run.optimizer.batch_size} is more than the training rows, so each step takes all."
        )
    if run.privacy and run.privacy.delta >= 1 / persons:
        notices.append(
            f"privacy.delta={run.privacy.delta:g} is at least 1 / rows, which would allow publishing a whole row. "
            "A release refuses it."
        )
    return Plan(run, fold, recipe, tuple(notices))


def _persons(fold: Fold) -> int:
    return len(fold.train) if fold.data.persons is None else _distinct_persons(fold)


@lru_cache(maxsize=64)
def _distinct_persons(fold: Fold) -> int:
    assert fold.data.persons is not None
    return len(np.unique(fold.data.persons[fold.train]))
