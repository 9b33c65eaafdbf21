"""A long training's arrays on disk, so that it goes on after a kill or a requeue."""

import contextlib
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dpfair.engine.batch import Array
from dpfair.engine.device import Device


def save(path: Path, arrays: Sequence[Array], device: Device, steps: int) -> None:
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        with contextlib.suppress(OSError):  # a full disk costs the checkpoint, not the run
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                np.savez(file, *(device.get(array) for array in arrays), steps=steps)
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def restore(path: Path, arrays: Sequence[Array], device: Device, before: int) -> int:
    """Fill `arrays` and return the steps done, or return 0 if there is no whole checkpoint from `before` that step."""
    try:
        with np.load(path, allow_pickle=False) as file:
            stored, steps = [file[f"arr_{index}"] for index in range(len(arrays))], int(file["steps"])
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return 0
    if steps >= before:
        return 0
    for array, values in zip(arrays, stored, strict=True):
        array[...] = device.put(values)
    return steps
