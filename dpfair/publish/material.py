"""All of a dataset's rows, encoded for a release, and what that cost."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dpfair.data.dataset import Data, Dataset
from dpfair.data.encoding import Steps
from dpfair.data.persons import one_row_each
from dpfair.data.table.dataset import Table
from dpfair.data.table.encoding import Column, Groups, TableEncoding
from dpfair.data.table.learn import learn
from dpfair.errors import UserError
from dpfair.privacy.budget import Privacy, Query
from dpfair.privacy.randomness import SECURE

COUNT_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Material:
    """All but `data` and `rows` is safe to publish."""

    data: Data
    rows: np.ndarray
    encoding: TableEncoding
    people: float
    queries: tuple[Query, ...]  # the count of people comes first
    declared: tuple[str, ...]
    notices: tuple[str, ...] = ()


def gather(
    dataset: Dataset, frame: pd.DataFrame | None, data_dir: Path | None, privacy: Privacy, tell: Callable[[str], None]
) -> Material:
    """`tell` gets the notices that hold exact counts, which must stay out of the release."""
    count = privacy.query("number of people", COUNT_SHARE)
    if not isinstance(dataset, Table):
        return _with_public_schema(dataset, data_dir, privacy, count)
    table = dataset.read(frame)
    for notice in table.notices:
        tell(notice)
    counted = one_row_each(table.persons, table.usable, SECURE.generator("encoding"))
    people = _people(len(counted), count, privacy)
    learnt = learn(table.sheet, table.roles, counted, people, privacy, SECURE)
    data, rows, notices = table.encode(learnt.encoding)
    for notice in notices:
        tell(notice)
    declared = tuple({**table.roles.declared, **table.roles.bands})
    return Material(data, rows, learnt.encoding, people, (count, *learnt.queries), declared, learnt.notices)


def _people(exact: int, count: Query, privacy: Privacy) -> float:
    people = float(count.answer(np.asarray(exact), SECURE.generator("count")))
    if people < 4 * count.noise_multiplier:
        raise UserError(
            f"The table is too small for privacy.epsilon={privacy.epsilon:g}: even its number of people is lost in the "
            "noise. Use more rows, or raise privacy.epsilon. Declaring the schema (dataset.schema=FILE) helps once "
            f"there are over {4 * count.noise_multiplier:,.0f} people."
        )
    return people


def _with_public_schema(dataset: Dataset, data_dir: Path | None, privacy: Privacy, count: Query) -> Material:
    if dataset.unaccounted:
        raise UserError(
            f"This dataset's encoding has its {dataset.unaccounted}, outside the budget, so it cannot be released. "
            "Use dataset.encoding=default."
        )
    data, public, group_columns = dataset.whole(data_dir)
    members = [name.split(", ", len(group_columns) - 1) for name in data.group_names]
    values = [tuple(dict.fromkeys(column)) for column in zip(*members, strict=True)]
    encoding = TableEncoding(
        inputs=tuple(
            Column(levels=levels) if isinstance(levels, Steps) else Column.of_values(levels.name, levels.values)
            for levels in public.columns
        ),
        target=Column.of_values(getattr(dataset, "target", "label"), data.class_names),
        groups=Groups(
            columns=tuple(map(Column.of_values, group_columns, values)),
            members=tuple(tuple(map(tuple.index, values, member)) for member in members),
        ),
    )
    rows = np.arange(len(data.labels))
    people = _people(len(rows if data.persons is None else np.unique(data.persons)), count, privacy)
    declared = dict.fromkeys(column.name for column in (encoding.target, *encoding.groups.columns, *encoding.inputs))
    return Material(data, rows, encoding, people, (count,), tuple(declared))
