"""A table's rows, and what becomes of each. Notices here hold exact counts: they are for the table's holder only."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from dpfair.data.dataset import NO_GROUP, Data
from dpfair.data.table.cells import Cells, keys_of, matches
from dpfair.data.table.encoding import Column, Groups, TableEncoding
from dpfair.data.table.inputs import NAMED_AN_ID
from dpfair.data.table.learn import Roles
from dpfair.data.table.misfits import Misfits
from dpfair.data.table.sheet import Sheet
from dpfair.errors import UserError

_MANY_VALUES = 20  # more than a column of categories usually has
_MANY_PEOPLE = 100
_WITH_UNIT = r"^-?\d[\d.,]*\pZ?[\pL°][\pL°/²³.]{0,9}$"


@dataclass(frozen=True, eq=False)
class Rows:
    sheet: Sheet
    roles: Roles
    persons: np.ndarray | None
    usable: np.ndarray  # the rows that have a label and, where one is needed, a person
    notices: tuple[str, ...]

    @classmethod
    def of(cls, sheet: Sheet, roles: Roles, person: str | None) -> "Rows":
        _check_header(sheet, [roles.target, *roles.groups])
        notices = list(sheet.notices)
        usable = np.ones(sheet.rows, bool)
        for name in filter(None, (roles.target, person)):
            blank = sheet[name].blank[sheet[name].index] & usable
            usable &= ~blank
            if not usable.any():
                raise UserError(f"Column {name!r} is blank in every row. Check that it is the right column.")
            if blank.any():
                notices.append(f"Left out {_rows(blank.sum())} where {name!r} is blank.")
        persons = None
        if person:
            cells = sheet[person]
            owners = _key_codes(cells)
            persons, named = owners[cells.index], owners[~cells.blank]
            if merged := len(named) - len(np.unique(named)):
                notices.append(
                    f"In column {sheet.name(person)!r}, values that differ only in letter case, spacing or leading "
                    f"zeros count as one person. That joins {merged:,} of them to another."
                )
        else:
            notices += _possible_persons(sheet, roles)
        for name in roles.inputs:
            if name not in roles.declared and name not in roles.text:
                notices += _advice(sheet, name)
        return cls(sheet, roles, persons, np.flatnonzero(usable), tuple(notices))

    def encode(self, encoding: TableEncoding) -> tuple[Data, list[str]]:
        """All rows as data, and notices of the cells that could not be read."""
        codes, misfits = encoding.input_codes(self.sheet), Misfits(encoding)
        misfits.note(self.sheet, codes)
        data = Data(
            features=encoding.encoding.features(codes),
            labels=self._labels(encoding.target),
            groups=encoding.groups.codes(self.sheet),
            class_names=encoding.target.level_names,
            group_names=encoding.groups.names,
            groups_are_features=set(self.roles.groups) <= {column.name for column in encoding.inputs},
            persons=self.persons,
        )
        return data, list(misfits.notices("dataset."))

    def relabel(self, data: Data, target: Column, groups: Groups) -> Data:
        """The same inputs under other labels and groups."""
        labels, codes = self._labels(target), groups.codes(self.sheet)
        return replace(data, labels=labels, groups=codes, class_names=target.level_names, group_names=groups.names)

    def labelled(self, target: Column) -> np.ndarray:
        """The usable rows that have one of the target's labels."""
        return self.usable[target.codes(self.sheet[target.name])[self.usable] != target.levels.other]

    def left_out(self, data: Data, labelled: np.ndarray) -> Iterator[str]:
        """Notices of the rows that have no label or no group in `data`."""
        if not len(labelled):
            raise UserError(f"No row has one of the declared labels {list(data.class_names)}. Correct the schema.")
        if lost := len(self.usable) - len(labelled):
            yield f"Left out {_rows(lost)} whose label is too rare, or is not declared."
        ungrouped = labelled[data.groups[labelled] == NO_GROUP]
        columns = [self.sheet[name] for name in self.roles.groups]
        blank = np.any([cells.blank[cells.index[ungrouped]] for cells in columns], axis=0)
        if blank.any():
            yield f"The group is blank in {_rows(blank.sum())}, which count overall but in no gap."
        if not blank.all():
            yield (
                f"The group is too rare, or is not declared, in {_rows((~blank).sum())}, which count overall but in no "
                "gap. To keep every group, list the values of each group column in dataset.schema."
            )
        if self.roles.positive is not None and len(data.class_names) > 2:
            yield (
                f"dataset.positive is ignored: each of the {len(data.class_names)} labels gets its own figures. "
                "To use only the rows of two labels, list those two in dataset.schema."
            )

    def _labels(self, target: Column) -> np.ndarray:
        """Rows without one of the labels get the first, and must be in no split."""
        return target.codes(self.sheet[target.name]) % target.levels.other


def _advice(sheet: Sheet, name: str) -> Iterator[str]:
    """What an input column seems to be, where that is not how it will be read."""
    cells = sheet[name]
    if len(cells.spellings) <= _MANY_VALUES:
        return
    if (with_unit := matches(cells.spellings[:1_000], _WITH_UNIT)).mean() > 0.9:
        example = cells.spellings[int(with_unit.argmax())].as_py()
        yield f"Column {name!r} is read as text, since it holds units, as in {example!r}. Remove them to have numbers."


def _possible_persons(sheet: Sheet, roles: Roles) -> Iterator[str]:
    """Columns that seem to tie several rows to one person: by their name, or since each value has a single group."""
    groups = [_key_codes(sheet[name])[sheet[name].index] for name in roles.groups]
    for name in roles.inputs:
        cells = sheet[name]
        if name in roles.groups or not _MANY_VALUES < len(cells.spellings) < sheet.rows / 1.05:
            continue
        filled = ~cells.blank[cells.index]
        values = cells.index[filled]
        if len(values) > 1.05 * len(cells.spellings) and (
            NAMED_AN_ID.search(name) or any(_decides(values, group[filled]) for group in groups)
        ):
            yield (
                f"Values repeat in column {name!r}. If it identifies people, name it in dataset.person: "
                "otherwise the guarantee is for one row, not for all the rows of one person."
            )


def _decides(values: np.ndarray, groups: np.ndarray) -> bool:
    """Whether many values each go with one group, far more often than by chance."""
    one_of_each = np.zeros(values.max() + 1, groups.dtype)
    one_of_each[values] = groups
    by_chance = (len(values) - len(one_of_each)) * (1 - np.square(np.bincount(groups) / len(groups)).sum())
    return len(one_of_each) > _MANY_PEOPLE and np.count_nonzero(one_of_each[values] != groups) < by_chance / 10 - 1


def _key_codes(cells: Cells) -> np.ndarray:
    return pc.dictionary_encode(cells.keys).indices.to_numpy()


def _check_header(sheet: Sheet, named: Sequence[str]) -> None:
    """Refuse a file without a header, whose first person would become the public column names."""

    def is_own_value(name: str) -> bool:
        cells = sheet[name]
        return bool(pc.equal(cells.keys, keys_of([name])[0]).to_numpy(zero_copy_only=False)[cells.index].sum() >= 3)

    if all(map(is_own_value, named)):
        raise UserError(
            f"The header seems to be a row of data: each of {list(named)} is also a value in its own column. "
            "Column names are public, so add a line of names above the data, or rename one of them."
        )


def _rows(count: int | np.integer) -> str:
    return f"{count:,} row{'' if count == 1 else 's'}"
