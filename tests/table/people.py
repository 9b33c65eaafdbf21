"""A made-up table, and short ways to run on it."""

import subprocess
import sys

import numpy as np
import pandas as pd

from dpfair.runs.plan import plan
from dpfair.sweep.compose import compose_runs

ROLES = ["dataset.target=approved", "dataset.groups=[sex]"]
SHORT = ["optimizer.steps=100", "optimizer.batch_size=256"]


def people(rows=2_000, seed=0):
    """About 85% of the labels can be predicted, and women are approved far less often."""
    random = np.random.default_rng(seed)
    sex = random.choice(["Female", "Male"], rows, p=[0.4, 0.6])
    income = np.exp(random.normal(10.2 + 0.4 * (sex == "Male"), 0.5)).round(2)
    job = random.choice(["Employed", "Étudiant", "Retired"], rows)
    merit = 4 * np.log(income / 35_000) + 1.5 * (job == "Employed") - 0.5 + random.logistic(0, 0.6, rows)
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 5_000,
            "sex": sex,
            "age": random.integers(18, 80, rows),
            "job": job,
            "income": np.where(random.random(rows) < 0.03, np.nan, income),
            "since": pd.Timestamp("2010-01-01") + pd.to_timedelta(random.integers(5_000, size=rows), "D"),
            "note": [f"see file {number:x}" for number in random.integers(1 << 40, size=rows)],
            "approved": np.where(merit > 0, "Yes", "No"),
        }
    )


def saved(frame, folder, name="people.csv"):
    frame.to_csv(folder / name, index=False)
    return folder / name


def table(path, *overrides):
    return ["dataset=table", f"dataset.path={path}", *ROLES, *SHORT, *overrides]


def run_of(path, *overrides):
    return compose_runs(table(path, *overrides)).runs[0]


def fold_of(path, *overrides):
    return plan(run_of(path, *overrides)).fold


def command(name, *arguments, cwd=None):
    words = [sys.executable, "-m", f"dpfair.{name}", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, encoding="utf-8", cwd=cwd, check=False)
