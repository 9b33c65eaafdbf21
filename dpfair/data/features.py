"""Model inputs, in the two forms that the engine reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A table whose row i is `offset`, plus `values[i, j]` in column `columns[i, j]` for each slot j.

    One-hot columns stay sparse in this form even after standardising. Slots of one row must name distinct
    columns, unless their value is 0.
    """

    columns: np.ndarray  # int32 [rows, slots]
    values: np.ndarray  # float32 [rows, slots]
    offset: np.ndarray  # float32 [width]

    def __post_init__(self) -> None:
        # The CPU kernels index without checks.
        for name, kind in [("columns", np.int32), ("values", np.float32), ("offset", np.float32)]:
            object.__setattr__(self, name, np.require(getattr(self, name), kind, ["C", "W"]))
        inside = not self.columns.size or 0 <= self.columns.min() <= self.columns.max() < len(self.offset)
        if self.columns.shape != self.values.shape or not inside:
            raise ValueError("columns must have the shape of values, and lie within the length of offset")

    @classmethod
    def from_dense(cls, matrix: np.ndarray) -> "SparseRows":
        rows, width = matrix.shape
        columns = np.tile(np.arange(width, dtype=np.int32), (rows, 1))
        return cls(columns, matrix, np.zeros(width, np.float32))

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one example."""
        return self.offset.shape

    def dense(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        columns, values = self.columns[rows], self.values[rows]
        if self._in_order:
            return values + self.offset
        matrix = np.tile(self.offset, (len(columns), 1))
        np.add.at(
            matrix.ravel(), (columns + len(self.offset) * np.arange(len(columns))[:, None]).ravel(), values.ravel()
        )
        return matrix

    @cached_property
    def _in_order(self) -> bool:
        return self.columns.shape[1] == len(self.offset) and bool((self.columns == np.arange(len(self.offset))).all())

    @cached_property
    def has_offset(self) -> bool:
        return bool(self.offset.any())

    @cached_property
    def squared_norms(self) -> np.ndarray:
        base = self.offset.astype(np.float64)
        total = np.full(len(self), base @ base)
        for start in range(0, len(self), 4096):
            block = slice(start, start + 4096)
            values = self.values[block].astype(np.float64)
            total[block] += (values * (values + 2 * base[self.columns[block]])).sum(axis=1)
        with np.errstate(over="ignore"):
            return total.clip(min=0).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Images:
    """Images kept as bytes, perhaps memory-mapped. The model sees each pixel divided by 255."""

    pixels: np.ndarray  # uint8 [rows, height, width, channels]

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one example, channels last."""
        return self.pixels.shape[1:]

    def dense(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.divide(self.pixels[rows], np.float32(255), dtype=np.float32)


Features = SparseRows | Images
