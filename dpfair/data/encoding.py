"""Our encoding of a table: numbers cut into steps, and one-hot categories.

Every cell sets a bounded input whatever it holds, so an outlier cannot dominate a gradient and no scaler is needed.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field, field_validator

from dpfair.config import Config
from dpfair.data.features import SparseRows


class Steps(Config):
    """A numeric column. Step i holds the numbers from edge i - 1 up to, but not including, edge i."""

    kind: Literal["steps"] = "steps"
    name: str
    edges: tuple[float, ...]

    @field_validator("edges")
    @classmethod
    def _ascending(cls, edges: tuple[float, ...]) -> tuple[float, ...]:
        if not edges or list(edges) != sorted(set(edges)):
            raise ValueError("needs at least one edge, in ascending order and without repeats")
        return edges

    @property
    def other(self) -> int:
        """The code of a missing number."""
        return len(self.edges) + 1

    def codes(self, cells: np.ndarray) -> np.ndarray:
        numbers = np.asarray(cells, dtype=np.float64)
        return np.where(np.isnan(numbers), self.other, np.searchsorted(self.edges, numbers, side="right"))


class Categories(Config):
    """A column of text."""

    kind: Literal["categories"] = "categories"
    name: str
    values: tuple[str, ...]

    @property
    def other(self) -> int:
        """The code of any text that is not listed."""
        return len(self.values)

    def codes(self, cells: np.ndarray) -> np.ndarray:
        found = pd.Index(self.values).get_indexer(pd.Index(cells))
        return np.where(found < 0, self.other, found)


class Encoding(Config):
    """The input columns of a model, in order."""

    columns: tuple[Annotated[Steps | Categories, Field(discriminator="kind")], ...]

    @property
    def width(self) -> int:
        return sum(column.other + 1 for column in self.columns)

    def features(self, codes: Sequence[np.ndarray]) -> SparseRows:
        """Turn each column's `codes` into model inputs."""
        columns = np.empty((len(codes[0]), len(self.columns)), np.int32)
        start = 0
        for slot, (column, code) in enumerate(zip(self.columns, codes, strict=True)):
            columns[:, slot] = code + start
            start += column.other + 1
        return SparseRows(columns, np.ones(columns.shape, np.float32), np.zeros(self.width, np.float32))
