"""Cells that an encoding cannot read. The notices hold exact counts and values: they are for the table's holder."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from dpfair.data.table.cells import DateOrder
from dpfair.data.table.encoding import TableEncoding
from dpfair.data.table.sheet import Sheet
from dpfair.errors import UserError

_TELLING = 30  # so many cells without one number among them are no accident


class Misfits:
    """A tally over the batches of one table."""

    def __init__(self, encoding: TableEncoding) -> None:
        self._encoding = encoding
        wordy = {column.name for column in encoding.inputs if column.levels.kind == "categories"}
        self._numeric = {c.name: "date" if c.dates else "number" for c in encoding.inputs if c.name not in wordy}
        self._rows = 0
        self._filled: Counter[str] = Counter()
        self._unknown: Counter[str] = Counter()
        self._unclear: Counter[str] = Counter()
        self._example: dict[str, str] = {}

    def note(self, sheet: Sheet, codes: Sequence[np.ndarray], orders: Mapping[str, DateOrder] = {}) -> None:
        """`codes` are the encoding's `input_codes` of this batch."""
        self._rows += sheet.rows
        unread: dict[str, np.ndarray] = {}
        for column, code in zip(self._encoding.inputs, codes, strict=True):
            unread[column.name] = unread.get(column.name, True) & (code == column.levels.other)
        for name, mask in unread.items():
            cells = sheet[name]
            filled = ~cells.blank[cells.index]
            self._filled[name] += int(filled.sum())
            if len(unknown := np.flatnonzero(mask & filled)):
                self._unknown[name] += len(unknown)
                self._example.setdefault(name, cells.spellings[cells.index[unknown[0]]].as_py()[:40])
        for name, order in self._encoding.date_orders.items():
            if order is None and name not in orders and name in sheet:
                self._unclear[name] += int(sheet[name].either_order[sheet[name].index].sum())

    def refuse_unreadable(self) -> None:
        for name, kind in self._numeric.items():
            if self._unknown[name] == self._filled[name] >= _TELLING:
                raise UserError(
                    f"The model reads column {name!r} as {kind}s, but it holds values such as {self._example[name]!r}. "
                    + ("Write them like 2024-01-31." if kind == "date" else "Write plain numbers, without a unit.")
                )

    def notices(self, option: str) -> Iterator[str]:
        """`option` is the prefix of the `dates` key."""
        for name, count in (+self._unclear).items():
            yield (
                f"In {count:,} of {self._rows:,} rows, the date in column {name!r} could be day first or month first, "
                f"so only its year is used. Say which: {option}dates=day_first or {option}dates=month_first."
            )
        for name, count in self._unknown.items():
            start = f"In {count:,} of {self._rows:,} rows, column {name!r} holds"
            if name in self._numeric:
                yield f"{start} no {self._numeric[name]}, such as {self._example[name]!r}. That counts as missing."
            elif count > self._rows / 2:
                yield f"{start} a value that the model does not know, such as {self._example[name]!r}."
