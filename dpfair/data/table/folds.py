"""A study's folds of a table.

Each run learns its own labels and groups, and a private one may miss the rare ones. Runs can be compared only on the
same rows and groups, so all of them are judged on those that exact counts of the whole table give.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from dpfair.data.dataset import NO_GROUP, Data, Fold, FoldRequest, Truth
from dpfair.data.persons import one_row_each
from dpfair.data.splits import k_fold, train_test
from dpfair.data.table.encoding import Column, TableEncoding
from dpfair.data.table.learn import learn
from dpfair.data.table.rows import Rows
from dpfair.privacy.randomness import Randomness

TEST_SHARE = 0.2
_CACHE_BYTES = 1 << 30
_NAMED = 8  # groups in one notice


class Folds:
    """Learns folds as they are asked for, and keeps the recent ones: a sweep of seeds has an encoding for each."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._recent: dict[FoldRequest, Fold] = {}
        self._capacity = max(_CACHE_BYTES // (16 * rows.sheet.rows * (len(rows.roles.inputs) + 2)), 1)

    def __getitem__(self, request: FoldRequest) -> Fold:
        # Exact counts leave nothing to the seed but the choice of each person's row, so seeds share one Data.
        request = replace(request, data_dir=None, seed=request.seed if request.privacy else 0)
        self._recent[request] = self._recent.pop(request) if request in self._recent else self._learn(request)
        if len(self._recent) > self._capacity:
            del self._recent[next(iter(self._recent))]
        return self._recent[request]

    @cached_property
    def _exact(self) -> TableEncoding:
        rows, randomness = self._rows, Randomness(0)
        counted = one_row_each(rows.persons, rows.usable, randomness.generator("encoding"))
        return learn(rows.sheet, replace(rows.roles, inputs=()), counted, len(counted), None, randomness).encoding

    def _learn(self, request: FoldRequest) -> Fold:
        rows, randomness = self._rows, Randomness(request.seed, request.fold)
        train, validation, test = self._splits(request)
        counted = one_row_each(rows.persons, train, randomness.generator("encoding"))
        learnt = learn(rows.sheet, rows.roles, counted, len(counted), request.privacy, randomness)
        data, misfits = rows.encode(learnt.encoding)
        target, classes = _covering(self._exact.target, learnt.encoding.target)
        truth, judged = rows.relabel(data, target, self._exact.groups), rows.labelled(target)
        left_out = [*rows.left_out(truth, judged), *_unlearnt(truth, data, judged)]
        return Fold(
            data,
            np.intersect1d(train, rows.labelled(learnt.encoding.target), assume_unique=True),
            np.intersect1d(validation, judged, assume_unique=True),
            np.intersect1d(test, judged, assume_unique=True),
            learnt.queries,
            (*rows.notices, *left_out, *learnt.notices, *misfits),
            Truth(truth, classes),
        )

    def _splits(self, request: FoldRequest) -> list[np.ndarray]:
        """The train, validation and test rows, with all of a person's rows in one."""
        usable, persons = self._rows.usable, self._rows.persons
        people, owner = np.unique(usable if persons is None else persons[usable], return_inverse=True)
        rest, test = train_test(len(people), TEST_SHARE)
        train, validation = (rest[part] for part in k_fold(len(rest), request.fold, request.folds))
        return [usable[np.isin(owner, part)] for part in (train, validation, test)]


def _covering(exact: Column, learnt: Column) -> tuple[Column, np.ndarray]:
    """The exact labels with any that only noise let through, and where each learnt label is among them."""
    spellings = dict(zip(exact.keys, exact.level_names, strict=True))
    for key, spelling in zip(learnt.keys, learnt.level_names, strict=True):
        spellings.setdefault(key, spelling)
    return Column.of_keys(exact.name, spellings), np.array([list(spellings).index(key) for key in learnt.keys])


def _unlearnt(truth: Data, data: Data, rows: np.ndarray) -> Iterator[str]:
    grouped = rows[truth.groups[rows] != NO_GROUP]
    sizes = np.bincount(truth.groups[grouped])
    lost = np.flatnonzero(np.bincount(truth.groups[grouped], data.groups[grouped] == NO_GROUP) > sizes / 2)
    if len(lost):
        names = "; ".join(truth.group_names[group] for group in lost[:_NAMED])
        more = f"; and {len(lost) - _NAMED} more" if len(lost) > _NAMED else ""
        yield (
            f"These groups are too small for a run to learn that they exist: {names}{more}. Their figures are "
            "reported, but no mitigation can help them until dataset.schema lists the values of each group column."
        )
