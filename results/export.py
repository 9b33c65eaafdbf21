"""Writes the studies that ship with dpfair, small enough to keep in git."""

import gzip
import io
from pathlib import Path

import pandas as pd

from dpfair.analysis import Analysis
from dpfair.analysis.selection import champions_of
from dpfair.errors import UserError
from dpfair.sweep.study import Study, identifying
from dpfair.text import write_csv

EXPERIMENTS = ("demelius", "pannekoek", "frontier")
DECIMALS = 6  # enough to tell one row's difference from none
UNSHOWN_DECIMALS = 4


def export(study: Study, folder: Path) -> None:
    """Replace `folder`/EXPERIMENT for each experiment that the study has."""
    found = [name for name in EXPERIMENTS if (study.results["experiment"] == name).any()]
    if not found:
        raise UserError(f"These studies have no run of experiment={', '.join(EXPERIMENTS)}.")
    for name in found:
        results = _whole_settings(_of(study.results, name))
        groups = _of(study.groups, name)
        groups = groups[_settings(groups, results).isin(_settings(results, results))]
        _write(results, folder / name / "results.csv.gz")
        _write(_thinned(groups, results), folder / name / "groups.csv.gz")
        size = sum(path.stat().st_size for path in (folder / name).glob("*.csv.gz"))
        runs = results[results["split"] == "test"].groupby("dataset").size()
        print(f"{name}: {size / 1e6:.2f} MB, with {', '.join(f'{n:,} runs of {key}' for key, n in runs.items())}")


def _of(frame: pd.DataFrame, experiment: str) -> pd.DataFrame:
    return frame[(frame["experiment"] == experiment) & (frame["status"] != "failed")].dropna(axis="columns", how="all")


def _settings(frame: pd.DataFrame, results: pd.DataFrame) -> pd.Series:
    """A number for each row's setting."""
    return pd.util.hash_pandas_object(
        frame.reindex(columns=identifying(results)).astype(object).fillna(""), index=False
    )


def _whole_settings(results: pd.DataFrame) -> pd.DataFrame:
    """Without the settings that an unfinished study has only begun."""
    rows = results.groupby(_settings(results, results))["split"].transform("size")
    return results[rows == rows.groupby(results["dataset"]).transform("max")]


def _thinned(groups: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Only each optimizer's best setting keeps its validation rows and its intervals: a report shows no others."""
    analysis = Analysis(results, groups.assign(position=range(len(groups))))
    best = pd.concat(
        setting.groups(split) for setting in champions_of(analysis.panels) for split in ("validation", "test")
    )
    shown = pd.RangeIndex(len(groups)).isin(best["position"])
    intervals = [name for name in groups.columns if name.endswith(("_low", "_high"))]
    others = groups[~shown & (groups["split"] == "test")].drop(columns=intervals)
    return pd.concat([groups[shown], _rounded(others, UNSHOWN_DECIMALS)]).sort_index()


def _rounded(frame: pd.DataFrame, decimals: int) -> pd.DataFrame:
    """Round what was measured, but no config value."""
    return frame.round({name: decimals for name in frame.select_dtypes("float").columns if "." not in name})


def _write(frame: pd.DataFrame, path: Path) -> None:
    text = io.StringIO()
    write_csv(_rounded(frame, DECIMALS), text)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Without a date, the same results give the same bytes, and git keeps no second copy.
    path.write_bytes(gzip.compress(text.getvalue().encode(), mtime=0))
