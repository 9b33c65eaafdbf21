"""From stored records to the rows of results.csv and groups.csv."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import from_json

from dpfair.sweep.manifest import Entry, Manifest, Part
from dpfair.sweep.options import GROUPS
from dpfair.sweep.store import FAILED, Record

_SPLITS = ("validation", "test")
_ALWAYS = ["privacy.epsilon", "privacy.delta", "optimizer.clip"]
_RESULTS = [
    *("split", "status", "epsilon_spent", "noise_multiplier", "sample_rate", "steps"),
    *(name + gap for name in ("accuracy", "auc_roc", "auc_pr") for gap in ("", "_difference")),
    *(f"{name}_difference" for name in ("acceptance_rate", "equalized_odds", "equal_opportunity", "precision")),
]
_GROUPS = ["split", "status", "group", "kind", "rows"]
_CHUNK = 2000  # runs held as Python objects at once


@dataclass(frozen=True)
class Tables:
    results: pd.DataFrame
    groups: pd.DataFrame
    missing: pd.DataFrame
    notices: list[str]


def tabulate(planned: Sequence[tuple[Manifest, list[Entry]]], records: Iterable[Record]) -> Tables:
    """The planned runs' rows, in the order that they were planned. `records` come newest first."""
    keys = [entry.key for _, entries in planned for entry in entries]
    waiting = {key: position for position, key in enumerate(keys)}
    errors: dict[int, dict[str, str]] = {}
    notices: dict[str, int] = {}

    def finished() -> Iterator[tuple[int, str, dict[str, Any]]]:
        for record in records:
            if record.key in waiting and record.status == FAILED:
                errors.setdefault(waiting[record.key], from_json(record.body))
            elif record.key in waiting:
                yield waiting.pop(record.key), record.status, from_json(record.body)

    results, groups = [], []
    stream = finished()
    while chunk := list(itertools.islice(stream, _CHUNK)):
        results.append(_rows(chunk, "rows"))
        groups.append(_rows(chunk, "groups"))
        for position, _, body in chunk:
            for notice in body["notices"]:
                notices[notice] = min(position, notices.get(notice, position))
    left = list(waiting.values())
    failed = [(position, FAILED, {"rows": [{"split": s} for s in _SPLITS]}) for position in left if position in errors]
    results.append(_rows(failed, "rows"))
    settings = _settings(planned)
    missing = settings.iloc[left].assign(
        status=[FAILED if position in errors else "not run" for position in left],
        error=[errors.get(position, {}).get("error", "") for position in left],
        key=list(waiting),
    )
    return Tables(
        _joined(settings, results, _RESULTS),
        _joined(settings, groups, _GROUPS),
        missing.reset_index(drop=True),
        sorted(notices, key=notices.__getitem__),
    )


def as_text(value: Any) -> Any:
    """A list as it is typed on the command line, such as `[256,256]`."""
    if isinstance(value, list):
        return f"[{','.join(map(_as_item, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value


def _as_item(value: Any) -> str:
    if isinstance(value, str) and re.search(r"""[][,'"(){}]""", value):
        return "'" + value.replace("'", "\\'") + "'"
    return str(as_text(value))


def _rows(chunk: Sequence[tuple[int, str, dict[str, Any]]], kind: str) -> pd.DataFrame:
    frame = pd.DataFrame([row for _, _, body in chunk for row in body[kind]])
    counts = [len(body[kind]) for _, _, body in chunk]
    frame["status"] = np.repeat(np.array([status for _, status, _ in chunk], dtype=object), counts)
    frame.index = pd.Index(np.repeat(np.array([position for position, _, _ in chunk], dtype=int), counts))
    return _tidy(frame)


def _tidy(frame: pd.DataFrame) -> pd.DataFrame:
    """Give the types that reading the CSV file would: nothing is NaN, and a column of nothing is numeric."""
    for name, column in frame.items():
        if column.dtype.kind == "O" and (empty := column.isna() | (column == "")).any():
            frame[name] = np.nan if empty.all() else column.mask(empty).infer_objects()
    return frame


def _settings(planned: Sequence[tuple[Manifest, list[Entry]]]) -> pd.DataFrame:
    """A row for each planned run, with the columns that identify it."""
    frames = []
    for manifest, entries in planned:
        indexes = np.array([entry.parts for entry in entries], dtype=int).reshape(-1, len(GROUPS))
        columns = [pd.DataFrame({"experiment": [manifest.experiment] * len(entries)})]
        for own in indexes.T:
            used, rows = np.unique(own, return_inverse=True)
            table = pd.DataFrame([_columns(manifest.parts[index]) for index in used])
            columns.append(table.iloc[rows].reset_index(drop=True))
        columns.append(pd.DataFrame([entry[2:] for entry in entries], columns=["seed", "fold", "folds"]))
        frames.append(pd.concat(columns, axis=1))
    settings = pd.concat(frames, ignore_index=True)
    choices = [group for group in GROUPS if group != "metrics" or (settings[group] != "default").any()]
    names = dict.fromkeys([*settings.columns, *_ALWAYS])
    dotted = [name for group in GROUPS for name in names if name.startswith(f"{group}.")]
    return _tidy(settings.reindex(columns=["experiment", *choices, *dotted, "seed", "fold", "folds"]))


def _columns(part: Part) -> dict[str, Any]:
    dotted = {f"{part.group}.{key}": as_text(value) for key, value in part.values.items() if key != "name"}
    return {part.group: part.values.get("name"), **dotted}


def _joined(settings: pd.DataFrame, chunks: list[pd.DataFrame], always: list[str]) -> pd.DataFrame:
    rows = pd.concat([chunk for chunk in chunks if len(chunk)] or [pd.DataFrame(index=pd.Index([], dtype=int))])
    rows = rows.sort_index(kind="stable").infer_objects()
    names = dict.fromkeys([*always[:2], *rows.columns, *always])
    rows = rows.reindex(columns=[name for name in names if name not in settings.columns])
    return pd.concat([settings.iloc[rows.index].reset_index(drop=True), rows.reset_index(drop=True)], axis=1)
