"""All of a dataset's rows, encoded for a release, and what that cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dpfair.data.dataset import Data, Dataset
from dpfair.data.encoding import Categories, Steps
from dpfair.data.persons import one_row_each
from dpfair.data.table.dataset import Table
from dpfair.data.table.encoding import Column, Groups, TableEncoding
from dpfair.data.table.learn import learn
from dpfair.errors import UserError
from dpfair.privacy.budget import Privacy, Query
from dpfair.privacy.randomness import SECURE
from dpfair.runs.run import Run

COUNT_SHARE = 0.01


@dataclass(frozen=True)
class Census:
    """The noisy number of people, what it cost, and the budget for so many."""

    people: float
    query: Query
    privacy: Privacy
    notices: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Material:
    """All but `data` and `rows` is safe to publish."""

    data: Data
    rows: np.ndarray
    encoding: TableEncoding
    census: Census
    queries: tuple[Query, ...]  # what the encoding cost
    declared: tuple[str, ...]
    notices: tuple[str, ...] = ()


def gather(run: Run, frame: pd.DataFrame | None, fit_delta: bool, tell: Callable[[str], None]) -> Material:
    """`fit_delta` allows a smaller delta than the run's. `tell` gets the notices that must stay out of the release."""
    assert run.privacy is not None
    if not isinstance(run.dataset, Table):
        return _with_public_schema(run.dataset, run.data_dir, run.privacy, fit_delta)
    table = run.dataset.read(frame)
    for notice in table.notices:
        tell(notice)
    counted = one_row_each(table.persons, table.usable, SECURE.generator("encoding"))
    census = _census(len(counted), run.privacy, fit_delta)
    learnt = learn(table.sheet, table.roles, counted, census.people, census.privacy, SECURE)
    data, misfits = table.encode(learnt.encoding)
    rows = table.labelled(learnt.encoding.target)
    for notice in (*table.left_out(data, rows), *misfits):
        tell(notice)
    declared = tuple({**table.roles.declared, **table.roles.bands})
    return Material(data, rows, learnt.encoding, census, learnt.queries, declared, learnt.notices)


def _census(exact: int, privacy: Privacy, fit_delta: bool) -> Census:
    query = privacy.query("number of people", COUNT_SHARE)
    people = float(query.answer(np.asarray(exact), SECURE.generator("count")))
    if people < 4 * query.noise_multiplier:
        raise UserError(
            f"The table is too small for privacy.epsilon={privacy.epsilon:g}: even its number of people is lost in the "
            "noise. Use more rows, or raise privacy.epsilon. Declaring the schema (dataset.schema=FILE) helps once "
            f"there are over {4 * query.noise_multiplier:,.0f} people."
        )
    if not fit_delta or privacy.delta * people < 1:
        return Census(people, query, privacy)
    # A smaller delta only strengthens the guarantee that was asked for, and the count stays in the ledger.
    delta = float(f"1e{math.floor(math.log10(0.2 / people))}")
    notice = f"Delta is {delta:g}, since {privacy.delta:g} is too large for so many people. Set it with privacy.delta."
    return Census(people, query, privacy.model_copy(update={"delta": delta}), (notice,))


def _with_public_schema(dataset: Dataset, data_dir: Path | None, privacy: Privacy, fit_delta: bool) -> Material:
    if dataset.unaccounted:
        raise UserError(
            f"This dataset's encoding has its {dataset.unaccounted}, outside the budget, so it cannot be released. "
            "Use dataset.encoding=default."
        )
    data, public, group_columns = dataset.whole(data_dir)

    def column(levels: Steps | Categories) -> Column:
        return Column(levels=levels) if isinstance(levels, Steps) else Column.of_values(levels.name, levels.values)

    encoding = TableEncoding(
        inputs=tuple(map(column, public.columns)),
        target=Column.of_values(getattr(dataset, "target", "label"), data.class_names),
        groups=Groups.crossing([column(levels) for levels in group_columns]),
        smoothing=public.smoothing,
    )
    rows = np.arange(len(data.labels))
    census = _census(len(rows if data.persons is None else np.unique(data.persons)), privacy, fit_delta)
    declared = dict.fromkeys(column.name for column in (encoding.target, *encoding.groups.columns, *encoding.inputs))
    return Material(data, rows, encoding, census, (), tuple(declared))
