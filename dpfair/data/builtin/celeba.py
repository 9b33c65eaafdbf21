"""CelebA: one attribute of a face as the label, and others as the groups. Its licence forbids us to fetch it."""

import io
import logging
import os
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from dpfair.data.builtin.base import Builtin, Loaded, digest
from dpfair.data.builtin.groups import GroupColumns, group_codes, group_names, spelt_as
from dpfair.data.builtin.sources import UNREADABLE, cache_dir, existing, made_once, read_bytes, stamp
from dpfair.data.dataset import Data
from dpfair.data.features import Images
from dpfair.errors import UserError

ATTRIBUTES, PARTITIONS, IMAGES = "list_attr_celeba.txt", "list_eval_partition.txt", "img_align_celeba"
HOW_TO_GET = (
    f"Download the aligned images from https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html, and set data_dir to a "
    f"folder that holds celeba/{ATTRIBUTES}, celeba/{PARTITIONS} and the unzipped celeba/{IMAGES}/."
)
TEST_PARTITION = 2
SIDE = 64
BLOCK = 2048  # images decoded between two writes: 25 MB

log = logging.getLogger(__name__)


class Celeba(Builtin):
    """The aligned faces at 64x64. Partitions 0 and 1 are pooled for the folds, and partition 2 is the test set."""

    encoding: Literal["default", "demelius"]
    """Both resize without cropping and divide each pixel by 255, which costs no budget."""
    target: str
    """The attribute to predict. Having it is the positive class."""
    groups: GroupColumns
    """The attributes whose combinations are the groups."""

    def stamp(self, data_dir: Path | None) -> Hashable:
        return data_dir and tuple(map(stamp, _watched(data_dir)))

    def load(self, data_dir: Path | None) -> Loaded:
        if data_dir is None:
            raise UserError(f"CelebA's licence does not let dpfair download it. {HOW_TO_GET}")
        folder = data_dir / "celeba"
        attribute_text, partition_text = _text(folder / ATTRIBUTES), _text(folder / PARTITIONS)
        attributes = _attributes(attribute_text, folder / ATTRIBUTES)
        partitions = _partitions(partition_text, folder / PARTITIONS, attributes.index)
        try:
            target, *columns = (spelt_as(name, attributes.columns) for name in (self.target, *self.groups))
        except UserError as error:
            raise UserError(f"dataset.target and dataset.groups name CelebA's attributes. {error}") from None
        columns = list(dict.fromkeys(columns))
        names = group_names([_without_and_with(name) for name in columns])
        pixels, pixel_digest = _decoded(folder / IMAGES, attributes.index.tolist())
        data = Data(
            features=Images(pixels),
            labels=(attributes[target] == 1).to_numpy(np.int32),
            groups=group_codes([(attributes[name] == 1).to_numpy(np.int32) for name in columns], [2] * len(columns)),
            class_names=_without_and_with(target),
            group_names=names,
        )
        pool = np.concatenate([np.flatnonzero(partitions == part) for part in range(TEST_PARTITION)])
        test = np.flatnonzero(partitions == TEST_PARTITION)
        return Loaded(data, pool, test, digest(attribute_text, partition_text, pixel_digest))


@cache
def _watched(data_dir: Path) -> tuple[Path, ...]:
    return tuple(data_dir.expanduser() / "celeba" / name for name in (ATTRIBUTES, PARTITIONS, IMAGES))


def _without_and_with(attribute: str) -> tuple[str, str]:
    return f"Not {attribute}", attribute


def _text(path: Path) -> bytes:
    found = existing(path)
    if found is None:
        raise UserError(f"{path} is missing. {HOW_TO_GET}")
    try:
        return read_bytes(found)
    except UNREADABLE as error:
        raise UserError(f"Cannot read {found}: {error}. {HOW_TO_GET}") from None


def _attributes(text: bytes, path: Path) -> pd.DataFrame:
    """A row of -1 and 1 for each image, indexed by file name: the header has no name for that column."""
    count, _, table = text.partition(b"\n")
    try:
        frame = pd.read_csv(io.BytesIO(table), sep=r"\s+")
        valid = len(frame) == int(count) and frame.index.inferred_type == "string" and frame.index.is_unique
        valid = valid and all(frame[name].isin((-1, 1)).all() for name in frame)
    except ValueError:
        valid = False
    if not valid:
        raise UserError(
            f"{path} is cut short or in another format. It needs the image count, a line of attribute names, "
            f"and then a file name and a -1 or 1 for each attribute on every line. {HOW_TO_GET}"
        )
    return frame


def _partitions(text: bytes, path: Path, images: pd.Index) -> np.ndarray:
    try:
        listed = pd.read_csv(io.BytesIO(text), sep=r"\s+", names=["image", "partition"], index_col="image")
        partitions = listed["partition"].reindex(images)
        valid = {TEST_PARTITION} <= set(partitions) <= {0, 1, TEST_PARTITION}
    except ValueError:
        valid = False
    if not valid:
        raise UserError(
            f"{path} is cut short or in another format. It needs one line for each image in {ATTRIBUTES}, "
            f"with its file name and 0, 1 or 2, and at least one image in partition 2. {HOW_TO_GET}"
        )
    return partitions.to_numpy()


def _decoded(folder: Path, names: Sequence[str]) -> tuple[np.ndarray, str]:
    """All images, memory-mapped so that workers share them, and a digest of their pixels."""
    shape = (len(names), SIDE, SIDE, 3)
    size = int(np.prod(shape))
    file = cache_dir() / "celeba" / f"pixels-v1-{_listing(folder, names)[:24]}.bin"
    if not file.exists():
        with made_once(file) as scratch:
            if scratch:
                log.info("Decoding %d images into %s, once", len(names), file)
                _write_pixels([folder / name for name in names], scratch)
    with file.open("rb") as stream:
        stream.seek(size)
        pixel_digest = stream.read().decode()
    if len(pixel_digest) != len(digest()):
        raise UserError(f"{file} is damaged. Delete it, and the images will be decoded again.")
    return np.asarray(np.memmap(file, np.uint8, "r", shape=shape)), pixel_digest


def _listing(folder: Path, names: Sequence[str]) -> str:
    """A digest that changes when any image is replaced, without reading the images."""
    prefix = f"{folder}{os.sep}"
    try:
        statuses = (os.stat(prefix + name) for name in names)  # noqa: PTH116 - 200,000 Path objects cost a second
        stamps = [(status.st_size, status.st_mtime_ns) for status in statuses]
    except OSError as error:
        raise UserError(f"Cannot find {error.filename}: {error.strerror}. {HOW_TO_GET}") from None
    return digest(str(folder.resolve()), "\n".join(names), np.array(stamps).tobytes())


def _write_pixels(paths: Sequence[Path], file: Path) -> None:
    """Write the pixels, and their digest after them. Pillow releases the GIL, so threads decode in parallel."""
    digests = []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool, file.open("wb") as stream:
        for start in range(0, len(paths), BLOCK):
            block = b"".join(pool.map(_pixels, paths[start : start + BLOCK]))
            stream.write(block)
            digests.append(digest(block))
        stream.write(digest(*digests).encode())


def _pixels(path: Path) -> bytes:
    from PIL import Image

    try:
        with Image.open(path) as image:
            return image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR).tobytes()
    except (OSError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot decode {path}: {error}. Unzip the images again.") from None
