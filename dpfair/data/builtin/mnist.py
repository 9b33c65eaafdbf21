"""MNIST with few eights: what does privacy cost a rare class?"""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from dpfair.data.builtin.base import Builtin, Loaded, digest
from dpfair.data.builtin.sources import Source
from dpfair.data.dataset import NO_GROUP, Data
from dpfair.data.features import Images

URL = "https://ossci-datasets.s3.amazonaws.com/mnist"
FILES = tuple(
    Source(f"mnist/{name}.gz", f"{URL}/{name}.gz", sha256)
    for name, sha256 in {
        "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    }.items()
)
COMMON, RARE = 2, 8


class Mnist(Builtin):
    """Ten digits, of which the twos and the thinned-out eights are the groups."""

    encoding: Literal["default", "demelius"]
    """Both divide each pixel by 255, which costs no budget."""
    eights: float = Field(gt=0, le=1)
    """The share of the training eights that is kept. The test set stays whole."""

    def load(self, data_dir: Path | None) -> Loaded:
        train_images, train_labels, test_images, test_labels = (_idx(file.read(data_dir)) for file in FILES)
        eights = np.random.RandomState(0).permutation(np.flatnonzero(train_labels == RARE))
        dropped = eights[round(self.eights * len(eights)) :]
        labels = np.concatenate([np.delete(train_labels, dropped), test_labels]).astype(np.int32)
        pixels = np.concatenate([np.delete(train_images, dropped, axis=0), test_images])
        data = Data(
            features=Images(pixels[..., None]),
            labels=labels,
            groups=np.select([labels == COMMON, labels == RARE], [0, 1], NO_GROUP).astype(np.int32),
            class_names=tuple("0123456789"),
            group_names=(str(COMMON), str(RARE)),
            group_classes=(COMMON, RARE),
        )
        pool, test = np.split(np.arange(len(labels)), [len(labels) - len(test_labels)])
        return Loaded(data, pool, test, digest(*(file.sha256 for file in FILES)))


def _idx(content: bytes) -> np.ndarray:
    dimensions = content[3]
    shape = np.frombuffer(content, ">u4", dimensions, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
