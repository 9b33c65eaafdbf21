"""The checked and calibrated training of one model. Studies and releases both train through this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from dpfair.data.dataset import Data
from dpfair.data.features import SparseRows
from dpfair.engine.device import Device
from dpfair.engine.learners import Architecture, architecture
from dpfair.engine.member import Member, Noise
from dpfair.engine.one_pass import Learner
from dpfair.engine.optimizer import ClippingRule, Optimizer
from dpfair.engine.predict import probabilities_of
from dpfair.engine.probe import check_objective, check_rule
from dpfair.engine.trainer import Snapshot
from dpfair.errors import UserError
from dpfair.fairness.decision import Decision
from dpfair.fairness.mitigation import Evidence, Mitigation
from dpfair.models.model import Model
from dpfair.models.network import Weights
from dpfair.privacy.budget import Privacy, Query
from dpfair.privacy.ledger import Ledger, Schedule, calibrate
from dpfair.privacy.randomness import Randomness

MOST_STEPS = 100_000_000

Scorer = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False, slots=True)
class Recipe:
    data: Data
    rows: np.ndarray
    persons: float  # how many, as far as that is public
    architecture: Architecture
    optimizer: Optimizer
    fairness: Mitigation
    schedule: Schedule
    noise: Noise
    ledger: Ledger | None  # None without privacy
    query: Query | None  # the mitigation's
    randomness: Randomness

    def _evidence(self, scorer: Scorer | None = None) -> Evidence:
        must_pay = self.ledger is not None and self.fairness.unaccounted is None
        return Evidence(
            self.persons,
            self.noise.objective or 0.0,
            self.data,
            self.rows,
            self.query,
            must_pay,
            self.randomness,
            scorer,
        )

    def member(self, early_stops: tuple[int, ...] = ()) -> tuple[Member, Evidence]:
        """What the engine trains, and the evidence that the mitigation has used up to then."""
        evidence = self._evidence()
        objective = self.fairness if self.fairness.adjusts else NO_MITIGATION
        state = objective.initial_state(evidence)
        member = Member(
            self.optimizer, objective, self.schedule, self.noise, self.rows, self.randomness, state, early_stops
        )
        return member, evidence

    def scorer(self, device: Device, weights: Weights) -> Scorer:
        return partial(
            probabilities_of, device, self.architecture.learner(device, self.data.features, [weights], False)
        )

    def conclude(self, snapshot: Snapshot, scorer: Scorer, earlier: Evidence) -> tuple[Decision, list[str]]:
        """Fit the mitigation's decision on the trained model, and return it with the mitigation's notices."""
        evidence = earlier.after_training(scorer) if self.fairness.adjusts else self._evidence(scorer)
        self.fairness.review(snapshot.state, evidence)
        return self.fairness.decide(evidence), evidence.notices


NO_MITIGATION = Mitigation(name="none")


def learner_for(device: Device, recipes: Sequence[Recipe]) -> Learner:
    """The untrained models of a stack."""
    shaped, features = recipes[0].architecture, recipes[0].data.features
    weights = [shaped.initial_weights(features.shape, recipe.randomness) for recipe in recipes]
    return shaped.learner(device, features, weights, recipes[0].optimizer.private)


@lru_cache(maxsize=4096)
def _check_mitigation(fairness: Mitigation, classes: tuple[str, ...], groups: tuple[str, ...], outputs: int) -> None:
    """Probe it from the state that it starts in on a made-up table."""
    rows = np.arange(len(classes) * len(groups))
    data = Data(SparseRows.from_dense(np.zeros((len(rows), 1))), *np.divmod(rows, len(groups)), classes, groups)
    state = fairness.initial_state(Evidence(len(rows), 0.0, data, rows, None, False, Randomness(0)))
    check_objective(fairness, state, len(groups), len(classes), outputs)


def prepare(
    model: Model,
    optimizer: Optimizer,
    privacy: Privacy | None,
    fairness: Mitigation,
    data: Data,
    rows: np.ndarray,
    persons: float,
    queries: Sequence[Query],
    randomness: Randomness,
) -> Recipe:
    """Check a setting and calibrate its noise to what `queries` and the mitigation leave of the budget."""
    if persons < 1:
        raise UserError("There are no rows to train on. Check the data, or use fewer folds.")
    if len(data.class_names) < 2:
        raise UserError("The target has fewer than two classes. Check dataset.target.")
    fairness.check(data)
    shaped = architecture(model, data.features.shape, len(data.class_names))
    schedule = optimizer.schedule_for(persons)
    if schedule.steps > MOST_STEPS:
        raise UserError(
            f"This run would take {schedule.steps:,} steps, and the limit is {MOST_STEPS:,}. "
            "Lower optimizer.epochs or raise optimizer.batch_size."
        )
    ledger = query = None
    if isinstance(optimizer, ClippingRule):
        assert privacy is not None
        check_rule(optimizer)
        if fairness.adjusts:
            _check_mitigation(fairness, data.class_names, data.group_names, shaped.outputs)
        query = fairness.query(privacy, persons, len(data.group_names))
        ledger = calibrate(privacy, schedule, (*queries, query) if query else tuple(queries), randomness.secure)
        schedule = ledger.training
    noise = Noise.divide(schedule, optimizer, fairness)
    return Recipe(data, rows, persons, shaped, optimizer, fairness, schedule, noise, ledger, query, randomness)
