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


class Smoothing(Config):
    smoothing: float = Field(0.0, ge=0, le=1)
    """What a number gives to the two steps beside its own, which gets 1. About 0.5 helps where the noise is large."""


class Encoding(Smoothing):
    """The input columns of a model, in order."""

    columns: tuple[Annotated[Steps | Categories, Field(discriminator="kind")], ...]

    @property
    def width(self) -> int:
        return sum(column.other + 1 for column in self.columns)

    def features(self, codes: Sequence[np.ndarray]) -> SparseRows:
        """Turn each column's `codes` into model inputs."""
        smoothed = [self.smoothing > 0 and isinstance(column, Steps) for column in self.columns]
        columns = np.empty((len(codes[0]), len(self.columns) + 2 * sum(smoothed)), np.int32)
        values = np.ones(columns.shape, np.float32)
        start = slot = 0
        for column, code, smooth in zip(self.columns, codes, smoothed, strict=True):
            for shift in (0, -1, 1) if smooth else (0,):
                columns[:, slot] = code + start
                if shift:  # a missing number has no neighbours, and nor is it the last step's
                    exists = (code != column.other) & (code + shift >= 0) & (code + shift < column.other)
                    columns[:, slot] += shift * exists
                    values[:, slot] = self.smoothing * exists
                slot += 1
            start += column.other + 1
        return SparseRows(columns, values, np.zeros(self.width, np.float32))
