"""Rows arranged by person, so that each person counts once however many rows they have."""

import numpy as np


def by_person(persons: np.ndarray | None, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `rows` ordered by person, and `starts`: person i has `ordered[starts[i] : starts[i + 1]]`."""
    if persons is None:
        return rows, np.arange(len(rows) + 1)
    ordered = rows[np.argsort(persons[rows], kind="stable")]
    _, starts = np.unique(persons[ordered], return_index=True)
    return ordered, np.append(starts, len(rows))


def one_row_each(persons: np.ndarray | None, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """One random row of each person: what a histogram counts."""
    if persons is None:
        return rows
    ordered, starts = by_person(persons, rows)
    return ordered[generator.integers(starts[:-1], starts[1:])]
