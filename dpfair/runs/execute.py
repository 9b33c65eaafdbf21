"""Train and score any list of runs, sharing every training that can be shared."""

import hashlib
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dpfair.engine.device import Device, open_device
from dpfair.engine.trainer import Snapshot, train
from dpfair.fairness.metrics import Row, evaluate
from dpfair.fairness.mitigation import Evidence
from dpfair.runs.plan import Plan, plan
from dpfair.runs.recipe import Scorer, learner_for
from dpfair.runs.run import Run

Training = list[Plan]  # the runs that one trained model serves, the longest first
Progress = Callable[[float], None]
Namer = Callable[[list[Training]], Path | None]


@dataclass(frozen=True)
class Outcome:
    run: Run
    status: str  # "ok" or "diverged"
    rows: list[Row]  # one per split
    groups: list[Row]  # one per split and group
    notices: tuple[str, ...] = ()


def execute(
    runs: Sequence[Run],
    device: str = "cpu",
    checkpoints: Path | None = None,
    progress: Progress | None = None,
    identify: Callable[[Run], str] = repr,
) -> Iterator[Outcome]:
    """Yield each run's outcome as soon as it is known. `progress` gets increments in units of `Plan.seconds`.

    Long trainings keep checkpoints in `checkpoints`, named after what `identify` says of their runs.
    """

    def saved(stack: list[Training]) -> Path | None:
        if checkpoints is None:
            return None
        names = [device.partition(":")[0], *(identify(training[0].run) for training in stack)]
        return checkpoints / f"{hashlib.sha256(repr(names).encode()).hexdigest()[:24]}.npz"

    opened = open_device(device)
    for stack in _stacks([plan(run) for run in runs], device):
        yield from _fit_in_memory(opened, stack, saved, progress or (lambda seconds: None))


def _stacks(plans: Sequence[Plan], device: str) -> Iterator[list[Training]]:
    trainings: dict[Hashable, Training] = {}
    for item in sorted(plans, key=lambda item: -item.recipe.schedule.steps):
        trainings.setdefault(item.training, []).append(item)
    alike: dict[Hashable, list[Training]] = {}
    for training in trainings.values():
        alike.setdefault(training[0].stack, []).append(training)
    for members in alike.values():
        size = math.ceil(len(members) / math.ceil(len(members) / members[0][0].stack_size(device)))
        yield from (members[start : start + size] for start in range(0, len(members), size))


def _fit_in_memory(device: Device, stack: list[Training], saved: Namer, progress: Progress) -> Iterator[Outcome]:
    finished = set()
    try:
        for outcome in _train(device, stack, saved, progress):
            finished.add(id(outcome.run))
            yield outcome
        return
    except device.out_of_memory:
        if len(stack) == 1:
            raise
    # Outside the handler, so that the failed stack's arrays are freed first.
    rest = [left for training in stack if (left := [item for item in training if id(item.run) not in finished])]
    for half in filter(None, (rest[: len(rest) // 2], rest[len(rest) // 2 :])):
        yield from _fit_in_memory(open_device(device.name), half, saved, progress)


def _train(device: Device, stack: list[Training], saved: Namer, progress: Progress) -> Iterator[Outcome]:
    recipes = [training[0].recipe for training in stack]
    stops = [tuple(item.recipe.schedule.steps for item in training) for training in stack]
    members, evidence = zip(*(recipe.member(own) for recipe, own in zip(recipes, stops, strict=True)), strict=True)
    data, learner = recipes[0].data, learner_for(device, recipes)
    seconds = sum(training[0].seconds for training in stack)
    for snapshot in train(device, data, learner, members, saved(stack), lambda share: progress(share * seconds)):
        scorer = _remembering(recipes[snapshot.member].scorer(device, snapshot.weights))
        for item in stack[snapshot.member]:
            if item.recipe.schedule.steps == snapshot.steps:
                yield _score(item, snapshot, scorer, evidence[snapshot.member])


def _remembering(scorer: Scorer) -> Scorer:
    """Mitigations that share a model also share its scores."""
    known: list[tuple[np.ndarray, np.ndarray]] = []

    def scores(rows: np.ndarray) -> np.ndarray:
        for seen, answer in known:
            if np.array_equal(seen, rows):
                return answer
        known.append((rows, scorer(rows)))
        return known[-1][1]

    return scores


def _score(item: Plan, snapshot: Snapshot, scorer: Scorer, evidence: Evidence) -> Outcome:
    run, data, recipe = item.run, item.fold.data, item.recipe
    splits = {"validation": item.fold.validation, "test": item.fold.test}
    unaccounted = [part for part in (run.dataset.unaccounted, run.fairness.unaccounted) if part and recipe.ledger]
    facts = {
        "epsilon_spent": recipe.ledger and recipe.ledger.epsilon,
        "noise_multiplier": recipe.schedule.noise_multiplier,
        "sample_rate": recipe.schedule.sample_rate,
        "steps": recipe.schedule.steps,
        "accountant": recipe.ledger and recipe.ledger.accountant,
        "train_rows": len(item.fold.train),
        "needs_group": run.fairness.needs_group or data.groups_are_features,
        "unaccounted": "; ".join(unaccounted) or None,
    }
    arrays = [*snapshot.weights.values(), *map(scorer, splits.values())]
    if not all(np.isfinite(array).all() for array in arrays):
        return Outcome(
            run, "diverged", [{"split": name, **facts, "rows": len(rows)} for name, rows in splits.items()], []
        )
    decision, notices = recipe.conclude(snapshot, scorer, evidence)
    summaries, groups = [], []
    for name, rows in splits.items():
        scores = scorer(rows)
        predictions = decision.predict(scores, data.groups[rows])
        summary, table = evaluate(run.metrics, *item.fold.judged(rows, scores, predictions))
        column, bound = run.fairness.promise or ("", 0.0)
        summary["bound_met"] = None if summary.get(column) is None else summary[column] <= bound
        summaries.append({"split": name, **facts, **summary})
        groups += [{"split": name, **row} for row in table]
    return Outcome(run, "ok", summaries, groups, tuple(notices))
