"""The config's top-level keys."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from dpfair.config import Config, Count

Seed = Annotated[int, Field(ge=0, lt=2**63)]
GROUPS = ("dataset", "model", "optimizer", "privacy", "fairness", "metrics")
HOLDOUT_FOLDS = 5


class Repeats(Config):
    """The top-level keys that change a run's result. They can be swept."""

    seed: Seed
    """Seeds the weights, the batches and the noise. `seed=range(10)` repeats each setting ten times."""
    folds: Annotated[int, Field(ge=1, le=100)]
    """Cross-validation folds. 1 holds out one validation split, which is the first of five folds."""
    fold: Annotated[int, Field(ge=0)] | None
    """Train only this fold, counted from 0. `null` trains all of them."""


class Options(Config):
    """The top-level keys that say where and how a command runs. They change no result."""

    out: Path | None
    """The study's folder. `null` is `outputs/`, then the experiment's and the dataset's names."""
    device: str
    """`auto` (every GPU, or else the CPU), `cpu`, `cuda` (every GPU) or `cuda:N`."""
    workers: Annotated[int, Field(gt=0, le=1024)] | None
    """Processes that train. `null` is one per core, or per GPU, as far as memory allows."""
    data_dir: Path | None
    """A folder with a folder per dataset, read in place of downloading."""
    samples: Count | None
    """Makes a sweep a random search of this many draws."""
    search_seed: Seed | None
    """Seeds a random search's draws. `null` is the experiment's own, or 0."""
    dry_run: bool
    """Check every setting and print the runs, the packs and the estimated time. Nothing is trained or written."""
    compare: bool
    """Beside a single private run, show the same command with `optimizer=sgd`, if that takes under a second."""
    report: bool | None
    """Write `report.html` at the end. `null` writes it after a sweep of an `experiment`."""

    @field_validator("out", "data_dir", mode="before")
    @classmethod
    def _not_blank(cls, path: object) -> object:
        if path == "":  # most likely a shell variable that is not set
            raise ValueError("give a folder, or leave the key out")
        return path

    @field_validator("out", "data_dir")
    @classmethod
    def _expand_home(cls, path: Path | None) -> Path | None:
        return path and path.expanduser()

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
            raise ValueError("use auto, cpu, cuda or cuda:N")
        return device
