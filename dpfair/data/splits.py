"""Seeded splits that equal scikit-learn's row for row, without the second that importing it takes."""

import math

import numpy as np

from dpfair.errors import UserError


def train_test(
    rows: int, test_share: float = 0.3, seed: int = 0, stratify: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The row numbers of `train_test_split(test_size=test_share, random_state=seed, stratify=stratify)`.

    Unlike scikit-learn, this accepts a class of one row.
    """
    random = np.random.RandomState(seed)
    test_rows = math.ceil(test_share * rows)
    if stratify is None:
        order = random.permutation(rows)
        return order[test_rows:], order[:test_rows]
    _, sizes = np.unique(stratify, return_counts=True)
    members = np.split(np.argsort(stratify, kind="stable"), np.cumsum(sizes)[:-1])
    train, test = [], []
    for member, quota in zip(members, _apportion(sizes, rows - test_rows, random), strict=True):
        shuffled = member[random.permutation(len(member))]
        train.append(shuffled[:quota])
        test.append(shuffled[quota:])
    return random.permutation(np.concatenate(train)), random.permutation(np.concatenate(test))


def k_fold(rows: int, fold: int, folds: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The train and validation row numbers of one fold of `KFold(folds, shuffle=True, random_state=seed)`."""
    if folds > rows:
        raise UserError(f"folds={folds} is more than the {rows} rows outside the test split. Use fewer folds.")
    held_out = np.zeros(rows, bool)
    held_out[np.array_split(np.random.RandomState(seed).permutation(rows), folds)[fold]] = True
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def _apportion(sizes: np.ndarray, total: int, random: np.random.RandomState) -> np.ndarray:
    """Share out `total` by the largest remainder. Every tier draws, tied or not, to keep scikit-learn's stream."""
    exact = sizes / sizes.sum() * total
    quotas = np.floor(exact).astype(np.int64)
    remainders = exact - quotas
    for remainder in np.unique(remainders)[::-1]:
        left = total - quotas.sum()
        if left <= 0:
            break
        tied = np.flatnonzero(remainders == remainder)
        quotas[random.choice(tied, min(len(tied), left), replace=False)] += 1
    return quotas
