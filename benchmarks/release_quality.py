"""Release models from Adult's training rows as a bare CSV, and score them on the official test set through `predict`.

python benchmarks/release_quality.py [--releases 10] [--complete] [--rows N] [OVERRIDE...]
"""

import argparse
import io
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

from dpfair.data.builtin.adult import COLUMNS

SETTING = (
    "dataset=table dataset.target=income dataset.groups=[sex] privacy.epsilon=1 fairness=thresholds fairness.bound=0.03"
)
LEAST_ACCURACY, LARGEST_GAP = 0.833, 0.035


def adult(part: str, complete: bool) -> pd.DataFrame:
    (path,) = Path(str(files("dpfair.data.builtin"))).glob(f"files/adult/adult.{part}*")
    frame = pd.read_csv(path, names=COLUMNS, skipinitialspace=True, comment="|")
    if complete:
        frame = frame[(frame != "?").all(axis=1)].reset_index(drop=True)
    return frame.assign(income=frame["income"].str.rstrip("."))


def command(module: str, *arguments: object) -> str:
    done = subprocess.run(
        [sys.executable, "-m", f"dpfair.{module}", *map(str, arguments)], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--releases", type=int, default=10)
    parser.add_argument(
        "--complete", action="store_true", help="leave out rows with a missing value, as most papers do"
    )
    parser.add_argument("--rows", type=int, help="train on only the first rows")
    arguments = parser.parse_args()
    test = adult("test", arguments.complete)
    results, weights = [], set()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        adult("data", arguments.complete)[: arguments.rows].to_csv(folder / "train.csv", index=False)
        test.drop(columns="income").to_csv(folder / "test.csv", index=False)
        for number in range(arguments.releases):
            out = folder / f"release-{number}"
            command(
                "release", *SETTING.split(), f"dataset.path={folder / 'train.csv'}", f"out={out}", *arguments.overrides
            )
            predicted = pd.read_csv(io.StringIO(command("predict", out, folder / "test.csv")))["prediction"]
            accepted = (predicted == ">50K").groupby(test["sex"]).mean()
            results.append(((predicted == test["income"]).mean(), accepted.max() - accepted.min()))
            weights.add((out / "weights.safetensors").read_bytes())
            print(f"release {number + 1}: accuracy {results[-1][0]:.2%}, gap {results[-1][1]:.4f}", flush=True)
    (accuracy, gap), spread = np.mean(results, axis=0), np.std(results, axis=0)
    print(f"mean: accuracy {accuracy:.2%} (sd {spread[0]:.2%}), gap {gap:.4f} (sd {spread[1]:.4f})")
    print(f"{len(weights)} of {len(results)} releases are distinct")
    has_target = not (arguments.rows or arguments.overrides)
    missed = has_target and (accuracy < LEAST_ACCURACY or gap > LARGEST_GAP)
    sys.exit(1 if missed or len(weights) < len(results) else 0)


if __name__ == "__main__":
    main()
