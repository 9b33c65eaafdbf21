"""Choosing a built-in dataset's columns by name, and crossing them into groups."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from dpfair.data.dataset import NO_GROUP, check_group_count
from dpfair.errors import UserError

GroupColumns = Annotated[
    tuple[str, ...], BeforeValidator(lambda names: (names,) if isinstance(names, str) else names), Field(min_length=1)
]


def spelt_as(name: str, choices: Iterable[str]) -> str:
    """The choice that `name` means, whatever its letter case and whether it has hyphens or underscores."""
    known = {_plain(choice): choice for choice in choices}
    if _plain(name) not in known:
        raise UserError(f"{name!r} is not one of the choices here. Use one of: {', '.join(known.values())}.")
    return known[_plain(name)]


def group_names(values: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Every combination of the columns' values, such as "Female, Black", whether or not any row has it."""
    check_group_count(math.prod(map(len, values)))
    return tuple(", ".join(combination) for combination in itertools.product(*values))


def group_codes(codes: Sequence[np.ndarray], sizes: Sequence[int]) -> np.ndarray:
    """Each row's index into `group_names`. A row with a value that is not listed has no group."""
    listed = np.all([code < size for code, size in zip(codes, sizes, strict=True)], axis=0)
    return np.where(listed, np.ravel_multi_index(tuple(codes), sizes, mode="clip"), NO_GROUP).astype(np.int32)


def _plain(name: str) -> str:
    return name.strip().casefold().replace("-", "_")
