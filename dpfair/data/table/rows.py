"""A table's rows, and what becomes of each. Notices here hold exact counts: they are for the table's holder only."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from dpfair.data.dataset import NO_GROUP, Data
from dpfair.data.table.cells import keys_of
from dpfair.data.table.encoding import Column, TableEncoding
from dpfair.data.table.learn import Roles
from dpfair.data.table.sheet import Sheet
from dpfair.errors import UserError


@dataclass(frozen=True, eq=False)
class Rows:
    sheet: Sheet
    roles: Roles
    persons: np.ndarray | None
    usable: np.ndarray  # the rows that have a label and, where one is needed, a person
    notices: tuple[str, ...]

    @classmethod
    def of(cls, sheet: Sheet, roles: Roles, person: str | None) -> "Rows":
        notices = list(sheet.notices)
        usable = np.ones(sheet.rows, bool)
        for name in filter(None, (roles.target, person)):
            blank = sheet[name].blank[sheet[name].index] & usable
            usable &= ~blank
            if not usable.any():
                raise UserError(f"Column {name!r} is blank in every row. Check that it is the right column.")
            if blank.any():
                notices.append(f"Left out {_rows(blank)} where {name!r} is blank.")
        persons = None
        if person:
            persons = pc.dictionary_encode(sheet[person].keys).indices.to_numpy()[sheet[person].index]
        return cls(sheet, roles, persons, np.flatnonzero(usable), tuple(notices))

    def encode(self, encoding: TableEncoding) -> tuple[Data, np.ndarray, list[str]]:
        """All rows as data, the usable ones whose label is known, and notices."""
        target = encoding.target
        labels = target.codes(self.sheet[target.name])
        known = labels < len(target.level_names)
        kept = self.usable[known[self.usable]]
        if not len(kept):
            raise UserError(f"No row has one of the declared labels {list(target.level_names)}. Correct the schema.")
        data = Data(
            features=encoding.features(self.sheet),
            labels=np.where(known, labels, 0).astype(np.int32),
            groups=encoding.groups.codes(self.sheet),
            class_names=target.level_names,
            group_names=encoding.groups.names,
            groups_are_features=set(self.roles.groups) <= {column.name for column in encoding.inputs},
            persons=self.persons,
        )
        notices = []
        if len(kept) < len(self.usable):
            notices.append(f"Left out {_rows(~known[self.usable])} whose label is too rare, or is not declared.")
        if (ungrouped := data.groups[kept] == NO_GROUP).any():
            notices.append(
                f"The group of {_rows(ungrouped)} is blank or too rare. They count overall, but in no group and no gap."
            )
        if self.roles.positive is not None and len(data.class_names) > 2:
            notices.append("dataset.positive is ignored: with more than two labels, each gets its own figures.")
        for column in dict.fromkeys((*encoding.inputs, *encoding.groups.columns)):
            notices += self._misfits(column, kept)
        return data, kept, notices

    def _misfits(self, column: Column, kept: np.ndarray) -> list[str]:
        cells = self.sheet[column.name]
        if column.dates and column.order is None and (unclear := cells.either_order[cells.index[kept]]).any():
            return [unclear_dates(column.name, int(unclear.sum()), "dataset.")]
        if column.name in self.roles.declared:
            unknown = ((column.codes(cells) == column.levels.other) & ~cells.blank[cells.index])[kept]
            if unknown.mean() > 0.2:
                return [
                    f"In {_rows(unknown)}, column {column.name!r} holds something that the schema does not declare."
                ]
        return []


def unclear_dates(name: str, count: int, option: str) -> str:
    return (
        f"{count:,} dates in column {name!r} could be day first or month first, so only their year is used. "
        f"Say which: {option}dates=day_first or {option}dates=month_first."
    )


def check_header(sheet: Sheet, named: Sequence[str]) -> None:
    """Refuse a file without a header, whose first person would become the public column names."""

    def is_own_value(name: str) -> bool:
        cells = sheet[name]
        return bool(pc.equal(cells.keys, keys_of([name])[0]).to_numpy(zero_copy_only=False)[cells.index].sum() >= 3)

    if all(map(is_own_value, named)):
        raise UserError(
            f"The header seems to be a row of data: each of {list(named)} is also a value in its own column. "
            "Column names are public, so add a line of names above the data, or rename one of them."
        )


def _rows(mask: np.ndarray) -> str:
    return f"{mask.sum():,} row{'' if mask.sum() == 1 else 's'}"
