"""What a dataset gives to training."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dpfair.config import Choice
from dpfair.data.encoding import Categories, Encoding
from dpfair.data.features import Features
from dpfair.errors import UserError
from dpfair.privacy.budget import Privacy, Query

NO_GROUP = -1
MAX_GROUPS = 1_000


def check_group_count(count: int) -> None:
    if count > MAX_GROUPS:
        raise UserError(f"dataset.groups makes {count:,} groups, and the limit is {MAX_GROUPS:,}. Name fewer columns.")


@dataclass(frozen=True, eq=False)
class Data:
    """Encoded rows. Runs can train in one stack only if they are given the very same object."""

    features: Features
    labels: np.ndarray  # int32 index into class_names; of two classes, 1 is the positive one
    groups: np.ndarray  # int32 index into group_names, or NO_GROUP: such rows count overall but in no gap
    class_names: tuple[str, ...]
    group_names: tuple[str, ...]
    groups_are_features: bool = False
    group_classes: tuple[int, ...] | None = None  # set where each group is one class, as MNIST's 2 and 8
    persons: np.ndarray | None = None  # an integer per row, where one person may have many rows

    def __post_init__(self) -> None:
        for name in ("labels", "groups"):
            object.__setattr__(self, name, np.require(getattr(self, name), np.int32, ["C", "W"]))
            if getattr(self, name).shape != (len(self.features),):
                raise ValueError(f"{name} must have one entry for each of the {len(self.features)} rows")


@dataclass(frozen=True, eq=False)
class Truth:
    """The labels and groups to judge a run on, where those that it trains on are only what it could learn."""

    data: Data
    classes: np.ndarray  # the place of each of the run's classes among these


@dataclass(frozen=True, eq=False)
class Fold:
    """The row numbers of one train, validation and test split."""

    data: Data
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    queries: tuple[Query, ...] = ()  # what learning the encoding cost
    notices: tuple[str, ...] = ()
    truth: Truth | None = None

    def judged(
        self, rows: np.ndarray, probabilities: np.ndarray, predictions: np.ndarray
    ) -> tuple[Data, np.ndarray, np.ndarray, np.ndarray]:
        """The data to take metrics on, then the three arguments in its terms."""
        if self.truth is None:
            return self.data, rows, probabilities, predictions
        widened = np.zeros((len(rows), len(self.truth.data.class_names)), probabilities.dtype)
        widened[:, self.truth.classes] = probabilities
        return self.truth.data, rows, widened, self.truth.classes[predictions]


@dataclass(frozen=True)
class FoldRequest:
    """Which fold to load. Only an encoding that is learnt from the rows reads `seed` and `privacy`."""

    data_dir: Path | None
    fold: int
    folds: int  # at least 2
    seed: int
    privacy: Privacy | None


class Dataset(Choice):
    """An option of the `dataset` group."""

    @abstractmethod
    def fingerprint(self, data_dir: Path | None) -> str:
        """Fetch and check the files, and return a digest that changes whenever their content does."""

    @abstractmethod
    def fold(self, request: FoldRequest) -> Fold:
        """Load one fold. This is called for every run, so repeated calls must come from a cache."""

    @property
    def unaccounted(self) -> str | None:
        """What, if anything, this encoding reads from the rows without paying for it."""
        return None

    def whole(self, data_dir: Path | None) -> tuple[Data, Encoding, tuple[Categories, ...]]:
        """All rows for a release, their public encoding, and the columns whose combinations are their groups."""
        raise UserError(
            f"dataset={self.name} has no public schema to release with. Use dataset=table for your own file."
        )
