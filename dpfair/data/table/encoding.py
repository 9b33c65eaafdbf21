"""How a table's cells become inputs, labels and groups. A release stores this, so all of it is public or paid for."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise, product
from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from pydantic import Field

from dpfair.config import Config
from dpfair.data.dataset import NO_GROUP, check_group_count
from dpfair.data.encoding import Categories, Encoding, Smoothing, Steps
from dpfair.data.table.cells import Cells, DateOrder, keys_of, texts
from dpfair.data.table.sheet import Sheet


class Column(Config):
    """One reading of a column. A column that holds both numbers and words has two."""

    levels: Annotated[Steps | Categories, Field(discriminator="kind")]  # categories are listed by key
    dates: bool = False  # the steps are years
    order: DateOrder | None = None
    spellings: tuple[str, ...] = ()  # of the categories, where people will read them

    @classmethod
    def of_values(cls, name: str, values: tuple[str, ...]) -> "Column":
        return cls(levels=Categories(name=name, values=tuple(keys_of(values))), spellings=values)

    @classmethod
    def of_keys(cls, name: str, spellings: Mapping[str, str]) -> "Column":
        return cls(levels=Categories(name=name, values=tuple(spellings)), spellings=tuple(spellings.values()))

    @property
    def name(self) -> str:
        return self.levels.name

    @property
    def keys(self) -> tuple[str, ...]:
        return self.levels.values if isinstance(self.levels, Categories) else ()

    def renamed(self, name: str) -> "Column":
        return self.model_copy(update={"levels": self.levels.model_copy(update={"name": name})})

    @property
    def level_names(self) -> tuple[str, ...]:
        if isinstance(self.levels, Categories):
            return self.spellings or self.levels.values
        edges = [f"{edge:.12g}" for edge in self.levels.edges]
        between = (f"{low} to under {high}" for low, high in pairwise(edges))
        return tuple(f"{self.name} {band}" for band in (f"under {edges[0]}", *between, f"{edges[-1]} and over"))

    def codes(self, cells: Cells, order: DateOrder | None = None) -> np.ndarray:
        """Each row's level, or `levels.other`."""
        if isinstance(self.levels, Steps):
            distinct = self.levels.codes(cells.years(order or self.order) if self.dates else cells.numbers)
        else:
            distinct = pc.index_in(cells.keys, texts(self.levels.values)).fill_null(self.levels.other).to_numpy()
        return distinct.astype(np.int32)[cells.index]


class Groups(Config):
    """The groups are combinations of the levels of the group columns."""

    columns: tuple[Column, ...]
    members: tuple[tuple[int, ...], ...]  # for each group, its level in each column

    @classmethod
    def crossing(cls, columns: Sequence[Column]) -> "Groups":
        """Every combination."""
        sizes = [len(column.level_names) for column in columns]
        check_group_count(math.prod(sizes))
        return cls(columns=tuple(columns), members=tuple(product(*map(range, sizes))))

    @property
    def names(self) -> tuple[str, ...]:
        levels = [column.level_names for column in self.columns]
        if len(levels) > 1:  # "yes, no" would not say which is which
            clash = len({name for names in levels for name in names}) < sum(map(len, levels))
            for position, column in enumerate(self.columns):
                if clash and isinstance(column.levels, Categories):
                    levels[position] = tuple(f"{column.name} {name}" for name in levels[position])
        return tuple(", ".join(names[i] for names, i in zip(levels, member, strict=True)) for member in self.members)

    def codes(self, sheet: Sheet, orders: Mapping[str, DateOrder] = {}) -> np.ndarray:
        """Each row's group, or NO_GROUP."""
        levels = [column.codes(sheet[column.name], orders.get(column.name)) for column in self.columns]
        found = pd.MultiIndex.from_tuples(self.members).get_indexer(pd.MultiIndex.from_arrays(levels))
        return np.where(found < 0, NO_GROUP, found).astype(np.int32)


class TableEncoding(Smoothing):
    inputs: tuple[Column, ...]
    target: Column  # of two labels, the second is the positive one
    groups: Groups

    @property
    def encoding(self) -> Encoding:
        return Encoding(columns=tuple(column.levels for column in self.inputs), smoothing=self.smoothing)

    @property
    def date_orders(self) -> dict[str, DateOrder | None]:
        """The columns of dates, and how the training table wrote each."""
        return {column.name: column.order for column in (*self.groups.columns, *self.inputs) if column.dates}

    def input_codes(self, sheet: Sheet, orders: Mapping[str, DateOrder] = {}) -> list[np.ndarray]:
        return [column.codes(sheet[column.name], orders.get(column.name)) for column in self.inputs]
