"""The papers' preprocessing. It reads means, ranges and categories from all rows, outside any budget."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from dpfair.data.features import SparseRows


class Slot(NamedTuple):
    """One source column: each row adds its value to `offset` at its position."""

    positions: np.ndarray
    values: np.ndarray
    offset: np.ndarray


def unscaled(cells: pd.Series) -> Slot:
    return Slot(np.zeros(len(cells), np.int32), cells.to_numpy(np.float64), np.zeros(1))


def standardised(cells: pd.Series, ddof: int = 0) -> Slot:
    return unscaled((cells - cells.mean()) / (cells.std(ddof=ddof) or 1))


def unit_range(cells: pd.Series) -> Slot:
    return unscaled((cells - cells.min()) / (cells.max() - cells.min() or 1))


def one_hot(cells: pd.Series) -> Slot:
    positions, categories = pd.factorize(cells, sort=True)
    return Slot(positions, np.ones(len(cells)), np.zeros(len(categories)))


def standardised_one_hot(cells: pd.Series) -> Slot:
    positions = one_hot(cells).positions
    shares = np.bincount(positions) / len(cells)
    deviations = np.where(shares < 1, np.sqrt(shares * (1 - shares)), 1)
    return Slot(positions, 1 / deviations[positions], -shares / deviations)


def side_by_side(slots: Iterable[Slot]) -> SparseRows:
    positions, values, offsets = zip(*slots, strict=True)
    starts = np.cumsum([0, *map(len, offsets[:-1])])
    return SparseRows(
        (np.stack(positions, axis=1) + starts).astype(np.int32),
        np.stack(values, axis=1).astype(np.float32),
        np.concatenate(offsets).astype(np.float32),
    )
