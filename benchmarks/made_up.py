"""Random inputs like the baseline's, as a dataset."""

from pathlib import Path

import numpy as np

from dpfair.config import Count
from dpfair.data.builtin.base import Builtin, Loaded
from dpfair.data.dataset import Data
from dpfair.data.features import Images, SparseRows
from dpfair.data.splits import train_test


class Noise(Builtin):
    """Dense random rows, or random images with their channels last."""

    shape: tuple[Count, ...]
    classes: Count
    rows: Count

    def load(self, data_dir: Path | None) -> Loaded:
        generator, size = np.random.default_rng(0), (self.rows, *self.shape)
        if len(self.shape) == 1:
            features = SparseRows.from_dense(generator.standard_normal(size, np.float32))
        else:
            features = Images(generator.integers(256, size=size, dtype=np.uint8))
        labels, groups = generator.integers(self.classes, size=self.rows), generator.integers(2, size=self.rows)
        data = Data(features, labels, groups, tuple(map(str, range(self.classes))), ("a", "b"))
        return Loaded(data, *train_test(self.rows, 0.05), fingerprint="random")
