"""Whole commands, at a usual size and at ten times that."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.large_table import SETTING, write_table
from benchmarks.measure import HERE, Measured, Table, python, side_by_side, train

_TRIVIAL = "optimizer.steps=1 optimizer.batch_size=256 compare=false"
_GRID = (
    "optimizer.lr=0.0001,0.001,0.01,0.1 optimizer.batch_size=256,512 optimizer.steps=1,2,3,4 "
    "optimizer.update=sgd,adam optimizer.clip=0.01,0.1,1 model.activation=tanh,relu"
)
_REAL = "experiment=demelius dataset=compas optimizer.lr=0.01 optimizer.epochs=5,10 fold=0 report=false"


def _against(name: str, ours: Measured, other: str, theirs: Measured) -> dict[str, str]:
    ratio = f"{ours.seconds / theirs.seconds:.2f}x the {theirs.seconds:.2f} s of {other}"
    return {"Command": name, **ours.cells, "Compared": ratio}


def _alone(name: str, measured: Measured) -> dict[str, str]:
    return {"Command": name, **measured.cells, "Compared": ""}


def training() -> Table:
    headline, imports, grid, one = side_by_side(
        [
            partial(python, "-m", "dpfair.train", "dataset=compas", "optimizer=dpsgd"),
            partial(python, "-c", "import torch, opacus, pandas, hydra"),
            partial(train, _GRID),
            partial(train, _TRIVIAL),
        ]
    )
    two, single = side_by_side([partial(train, _REAL, "device=cpu", cores=cores) for cores in (2, 1)], repeats=1)
    return [
        _against("dataset=compas optimizer=dpsgd", headline, "importing torch, Opacus, pandas and Hydra", imports),
        _against("384 settings of 1 to 4 steps", grid, "one such run", one),
        _against("112 runs of the COMPAS grid, two cores", two, "one core", single),
        _alone("experiment=pannekoek, 340 runs and the report", train("experiment=pannekoek")),
        _alone("experiment=frontier, 1,530 runs and the report", train("experiment=frontier")),
        _alone("aggregate results/demelius: three whole grids", _aggregate(HERE.parent / "results" / "demelius")),
    ]


def _aggregate(study: object) -> Measured:
    return python("-m", "dpfair.aggregate", study, "--out", "report")


def studies() -> Table:
    table = []
    for runs in (5_000, 50_000):
        rates = ",".join(str(rate / 1000) for rate in range(1, runs // 50 + 1))
        with tempfile.TemporaryDirectory() as out:
            sweep = partial(train, _TRIVIAL, f"optimizer.lr={rates}", "seed=range(10)", "folds=5", f"out={out}")
            measured = {
                "Plan (dry_run=true)": sweep("dry_run=true"),
                "Train one step each, score and store": sweep(),
                "Resume with nothing left to train": sweep(),
                "dpfair.load": python("-c", "import dpfair, sys; dpfair.load(sys.argv[1])", out),
                "aggregate, with the report": _aggregate(out),
            }
        table += [{"Job": name, "Runs": f"{runs:,}", **own.cells} for name, own in measured.items()]
    return sorted(table, key=lambda row: list(measured).index(row["Job"]))


def tables() -> Table:
    table = []
    for rows in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            path, out = Path(scratch) / "table.csv", Path(scratch) / "release"
            write_table(path, rows)
            measured = {
                "train": train(SETTING, f"dataset.path={path}"),
                "release": python("-m", "dpfair.release", *SETTING.split(), f"dataset.path={path}", f"out={out}"),
                "predict": python("-m", "dpfair.predict", out, path, keep_output=False),
            }
        table += [{"Command": name, "Rows": f"{rows:,}", **own.cells} for name, own in measured.items()]
    return sorted(table, key=lambda row: list(measured).index(row["Command"]))
