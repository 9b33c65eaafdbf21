"""`dpfair.run` and `dpfair.load`."""

import contextlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dpfair.errors import UserError
from dpfair.sweep import study as studies
from dpfair.sweep.study import Study

Folder = str | os.PathLike[str]


def run(
    overrides: str | Sequence[str] = (),
    *,
    data: pd.DataFrame | None = None,
    config_dir: Folder | Sequence[Folder] = (),
) -> Study:
    """Train what the overrides ask for, sweeps included, and give that command's study.

    Runs that are already stored are not trained again. A run that fails is named in `Study.missing`, and the rest go
    on. `data` is a table to use as `dataset=table`, and `config_dir` is the command line's `--config-dir`.
    """
    from dpfair.sweep.compose import compose_runs
    from dpfair.sweep.summary import show_missing
    from dpfair.sweep.sweep import carry_out, prepare

    words = shlex.split(overrides) if isinstance(overrides, str) else list(overrides)
    words = [word for word in words if word not in ("--multirun", "-m")]
    with contextlib.ExitStack() as stack:
        if data is not None:
            from dpfair.data.table.frames import stored

            words = [*stack.enter_context(stored(data)), *words]
        composed = compose_runs(words, [Path(folder) for folder in _several(config_dir)])
        if data is not None and composed.slurm and not composed.slurm.wait:
            raise UserError(
                "`data` is kept only until this call returns, so the jobs would not find it. "
                "Leave out hydra.launcher.wait=false, or save the table and give dataset.path."
            )
        sweep = prepare(composed, multirun=len(composed.runs) > 1)
        study = carry_out(sweep)
    if study is None:
        study = studies.of_command(sweep.store, sweep.manifest)
    else:
        show_missing(study)
    study.notices[:0] = composed.notices
    return study


def load(folder: Folder | Sequence[Folder], *more: Folder) -> Study:
    """Every current result of one or more studies, finished or not. It needs neither the data nor torch."""
    return studies.load([*_several(folder), *more])


def _several(folders: Folder | Sequence[Folder] | None) -> list[Folder]:
    return [folders] if isinstance(folders, str | os.PathLike) else list(folders or ())
