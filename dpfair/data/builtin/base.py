"""What all built-in datasets share: they load once, and every fold is a view of the same rows."""

import hashlib
from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from dpfair.data.dataset import Data, Dataset, Fold, FoldRequest
from dpfair.data.splits import k_fold
from dpfair.errors import UserError


@dataclass(frozen=True, eq=False)
class Loaded:
    """A whole dataset, with its test split set aside."""

    data: Data
    pool: np.ndarray  # the rows that the folds divide, in the order that they are divided in
    test: np.ndarray
    fingerprint: str
    folds: dict[tuple[int, int], Fold] = field(default_factory=dict)


class Builtin(Dataset):
    """A dataset with a fixed test split, whose encoding depends on neither the seed nor the budget."""

    @abstractmethod
    def load(self, data_dir: Path | None) -> Loaded:
        """Read, check and encode the files."""

    def stamp(self, data_dir: Path | None) -> Hashable:
        """Changes when a file does that no checksum pins, so that a long-lived process reads it again."""
        return None

    def loaded(self, data_dir: Path | None) -> Loaded:
        return _load(self, data_dir, self.stamp(data_dir))

    def fingerprint(self, data_dir: Path | None) -> str:
        return self.loaded(data_dir).fingerprint

    def fold(self, request: FoldRequest) -> Fold:
        loaded = self.loaded(request.data_dir)
        key = request.fold, request.folds
        if key not in loaded.folds:
            train, validation = k_fold(len(loaded.pool), *key)
            loaded.folds[key] = Fold(loaded.data, loaded.pool[train], loaded.pool[validation], loaded.test)
        return loaded.folds[key]


def digest(*parts: str | bytes | None) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(part if isinstance(part, bytes) else str(part).encode()).digest())
    return total.hexdigest()


@cache
def _load(dataset: Builtin, data_dir: Path | None, stamp: Hashable) -> Loaded:
    if data_dir is not None:
        data_dir = data_dir.expanduser()
        if not data_dir.is_dir():
            raise UserError(f"data_dir={data_dir} is not a folder. Correct the path, or create the folder.")
    return dataset.load(data_dir)
