"""What each method adds to plain DPSGD, and what a grid spends outside training. Both are timed in this process."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from threadpoolctl import threadpool_limits

import dpfair
from benchmarks.measure import Table
from benchmarks.steps import ADULT, PAPERS
from dpfair.runs import execute
from dpfair.sweep import pool, sweep
from dpfair.sweep.compose import compose_runs
from dpfair.sweep.packs import Pack
from dpfair.sweep.progress import Progress
from dpfair.sweep.store import Store

_ROUNDS = 8  # the differences are a few per cent, as is the scatter of a best of three
RULES = ["dpsgd_global", "dpsgd_global_adapt", "dpsgd_f", "dpsgd_auto", "dpsgd_bounded"]
MITIGATIONS = ["reweighing", "rate_constraint", "thresholds", "reject_option"]
METHODS = [
    "optimizer=dpsgd",
    *(f"optimizer={rule}" for rule in RULES),
    *(f"fairness={name}" for name in MITIGATIONS),
    "fairness=rate_constraint fairness.metric=equalized_odds",
]
RECIPES = {
    "Papers' MLP": f"{ADULT} {PAPERS} optimizer.batch_size=256 optimizer.lr=0.001 optimizer.steps=400",
    "Default recipe": "dataset=adult optimizer.steps=3000",
    "6-6-1, a pack of 40": "experiment=pannekoek optimizer=dpsgd fairness=none privacy.epsilon=1 privacy.delta=1e-5 "
    "optimizer.steps=2000 seed=range(40)",
}


@contextmanager
def _timing_the_training() -> Iterator[list[float]]:
    """Collects the processor time of the engine's training, without what its consumer does between snapshots."""
    spans: list[float] = []
    train = execute.train

    def timed(*arguments: Any) -> Iterator[Any]:
        started = time.process_time()
        for snapshot in train(*arguments):
            spans.append(time.process_time() - started)
            yield snapshot
            started = time.process_time()
        spans.append(time.process_time() - started)

    with mock.patch.object(execute, "train", timed):
        yield spans


def _training_seconds(recipe: str, method: str) -> float:
    overrides = dict(word.split("=") for word in f"{recipe} {method}".split())
    runs = compose_runs([f"{key}={value}" for key, value in overrides.items()]).runs
    with _timing_the_training() as spans, threadpool_limits(1):
        list(execute.execute(runs))
    return sum(spans)


def per_method() -> Table:
    table = [{"Method": method} for method in METHODS]
    for name, recipe in RECIPES.items():
        rounds = [[_training_seconds(recipe, method) for method in METHODS] for _ in range(_ROUNDS)]
        best = [min(own) for own in zip(*rounds, strict=True)]
        for row, seconds in zip(table, best, strict=True):
            row[name] = f"{seconds / best[0]:.2f}x"
    return table[1:]


def _train_in_this_process(packs: list[Pack], devices: list[str], store: Store, progress: Progress) -> None:
    for pack in packs:
        pool.train_here(pack, "cpu", 1, store, progress)


def outside_training() -> Table:
    """One sixteenth of a grid's settings on one fold. A whole grid shares its calibrations among more runs."""
    table = []
    for dataset in ("compas", "adult"):
        part = f"experiment=demelius dataset={dataset} optimizer.lr=0.01 optimizer.update=adam model.activation=tanh"
        with (
            tempfile.TemporaryDirectory() as out,
            _timing_the_training() as spans,
            mock.patch.object(sweep, "train_in_workers", _train_in_this_process),
        ):
            started = time.process_time()
            runs = dpfair.run([*part.split(), "fold=0", "device=cpu", "report=false", f"out={out}"]).finished
            whole = time.process_time() - started
        share = 1 - sum(spans) / whole
        table.append(
            {"Grid": dataset, "Runs": str(runs), "Seconds": f"{whole:.0f}", "Outside training": f"{share:.1%}"}
        )
    return table
