"""Stored results are reused while ENGINE_VERSION stays the same, so results must not change without it.

Run this file as a script to record the results of a new version.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dpfair.runs.execute import execute
from dpfair.runs.version import ENGINE_VERSION
from dpfair.sweep.catalog import Catalog
from dpfair.sweep.compose import compose_runs
from dpfair.sweep.options import GROUPS
from dpfair.sweep.tables import as_text

RECORDED = Path(__file__).with_name("recorded_results.json")
# Another processor rounds otherwise, which may move a few predictions across the threshold.
TOLERANCES = {"noise_multiplier": 1e-6, "auc_roc": 1e-4, "auc_pr": 1e-4, "accuracy": 2e-3}


def cases():
    catalog = Catalog()
    yield from (f"optimizer={name}" for name in catalog.names("optimizer"))
    yield from (f"fairness={name}" for name in catalog.names("fairness") if name != "none")
    yield from ("model=logistic optimizer.update=sgd", "model=small_mlp privacy.accountant=rdp", "dataset=adult")
    yield "dataset.encoding=demelius optimizer.sampling=whole_epochs optimizer.schedule=constant"
    yield "dataset=table dataset.path=people.csv dataset.target=paid dataset.groups=[sex]"


def spelt_out(case):
    """Every value of a case, so that a change of defaults does not move it."""
    (run,) = compose_runs([*case.split(), "optimizer.steps=30"]).runs
    parts = {group: getattr(run, group).model_dump(mode="json") for group in GROUPS if getattr(run, group)}
    keys = {f"{group}.{key}": value for group, values in parts.items() for key, value in values.items()}
    words = {key.removesuffix(".name"): "null" if value is None else as_text(value) for key, value in keys.items()}
    words |= dict(word.split("=") for word in case.split())  # as typed, since a path has become absolute
    return " ".join(f"{key}={value}" for key, value in sorted(words.items()))


def measure(lines):
    numbers = np.arange(6000)
    people = pd.DataFrame({"age": 18 + numbers * 7 % 61, "job": numbers * 5 % 13, "sex": numbers % 3 == 0})
    people["paid"] = people["age"] + numbers * 11 % 47 > 70
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        people.to_csv("people.csv", index=False)
        tests = {line: next(execute(compose_runs(line.split()).runs)).rows[1] for line in lines}
    return {line: {name: row[name] or 0 for name in TOLERANCES} for line, row in tests.items()}


def changed(recorded):
    return [
        line
        for line, now in measure(recorded).items()
        if any(now[name] != pytest.approx(recorded[line][name], abs=gap) for name, gap in TOLERANCES.items())
    ]


def test_results_change_only_with_the_engine_version():
    recorded = json.loads(RECORDED.read_text())
    record = "run: python tests/sweep/test_version.py"
    assert recorded["engine"] == ENGINE_VERSION, f"To record this version's results, {record}"
    assert not changed(recorded["results"]), f"Raise ENGINE_VERSION in dpfair/runs/version.py, then {record}"


if __name__ == "__main__":
    before = json.loads(RECORDED.read_text()) if RECORDED.exists() else {}
    if before.get("engine") == ENGINE_VERSION and changed(before["results"]):
        sys.exit("The results have changed. Raise ENGINE_VERSION in dpfair/runs/version.py first.")
    results = measure(map(spelt_out, cases()))
    RECORDED.write_text(json.dumps({"engine": ENGINE_VERSION, "results": results}, indent=1) + "\n")
