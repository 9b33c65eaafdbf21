"""A dataset. This one is simulated; one that reads a file gives a digest of its bytes as the fingerprint."""

from pathlib import Path

import numpy as np

from dpfair.config import Count, Share
from dpfair.data.builtin.base import Builtin, Loaded
from dpfair.data.dataset import Data
from dpfair.data.features import SparseRows
from dpfair.data.splits import train_test


class TwoRules(Builtin):
    """The minority's label follows another input than the majority's, so a model must learn two rules."""

    rows: Count
    minority: Share

    def load(self, data_dir: Path | None) -> Loaded:
        generator = np.random.default_rng(0)
        groups = generator.random(self.rows) < self.minority
        inputs = generator.normal(size=(self.rows, 8))
        labels = np.where(groups, inputs[:, 1], inputs[:, 0]) + 0.3 * generator.normal(size=self.rows) > 0
        features = SparseRows.from_dense(np.column_stack([inputs, groups]))
        data = Data(features, labels, groups, ("no", "yes"), ("majority", "minority"), groups_are_features=True)
        return Loaded(data, *train_test(self.rows), fingerprint="simulated")
