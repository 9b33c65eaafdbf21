"""Learn the labels and the groups, and how the table spells them, from noisy histograms."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfair.data.table.cells import BLANK, Cells, keys_of, texts
from dpfair.data.table.encoding import Column, Groups
from dpfair.data.table.histograms import Histograms
from dpfair.data.table.inputs import kinds
from dpfair.data.table.sheet import Sheet
from dpfair.errors import UserError

MAX_CLASSES = 100
LARGEST_CODE = 15  # in a group column, whole numbers up to this are codes; larger ones are cut into bands

_MOST_GRADES = 20  # labels such as 1, 1.5 and 2
_AFFIRMATIVE = {"yes", "y", "true", "t", "positive", "approved", "accepted", "admitted", "hired", "pass", "passed"}


def group_keys(cells: Cells) -> pa.Array:
    is_code = (np.abs(cells.numbers) <= LARGEST_CODE) & (cells.numbers == np.floor(cells.numbers))
    return pc.if_else(is_code, cells.keys, kinds(cells))


def spelt(name: str, keys: Sequence[str], cells: Cells, rows: np.ndarray, noisy: Histograms) -> Column:
    """Name each key by its commonest spelling. The usual letter cases are public, so they need pass no threshold."""
    usual = [form for key in keys for form in (key, key.capitalize(), key.title(), key.upper())]
    counts = noisy.common(name.casefold(), cells.spellings, cells.index[rows], public=usual)
    meant = keys_of(counts, cells.decimal)
    best = {key: key for key in keys}
    for spelling, key in sorted(zip(counts, meant, strict=True), key=lambda pair: counts[pair[0]]):
        best[key] = spelling
    return Column.of_keys(name, {key: best[key] for key in keys})


def with_positive_last(target: Column, positive: str | None) -> Column:
    """Of two labels, put the positive one second. Unless named, it is the one that says yes, or the later one."""
    keys, names = target.keys, target.level_names
    if len(keys) > MAX_CLASSES:
        raise UserError(
            f"Column {target.name!r} has more than {MAX_CLASSES} labels, which is the limit. "
            "dpfair predicts classes: if it is a quantity, cut it into a few."
        )
    numbers = Cells.parse(texts(keys)).numbers
    if len(keys) > _MOST_GRADES and not np.isnan(numbers).any() and (numbers % 1).any():
        raise UserError(f"Column {target.name!r} holds a quantity, but dpfair predicts classes. Cut it into a few.")
    if positive is not None and keys_of([positive])[0] not in keys:
        raise UserError(
            f"dataset.positive={positive} is not a common label of column {target.name!r}. Use one of {list(names)}."
        )
    if len(keys) != 2:
        return target

    def rank(key: str) -> tuple[bool, bool, float, str]:
        number = numbers[keys.index(key)]
        return key in _AFFIRMATIVE, not key.startswith(("no ", "not", "non")), np.nan_to_num(number), key

    if keys[1] == (max(keys, key=rank) if positive is None else keys_of([positive])[0]):
        return target
    return Column.of_keys(target.name, dict(zip(keys[::-1], names[::-1], strict=True)))


def common_keys(counts: Mapping[str, float]) -> list[str]:
    """The keys that name a label or a group, with numbers in numeric order."""
    keys = [key for key in counts if key != BLANK and not key.startswith("\0")]
    numbers = np.nan_to_num(Cells.parse(texts(keys)).numbers, nan=np.inf)
    return [key for _, key in sorted(zip(numbers.tolist(), keys, strict=True))]


def crossed(columns: Sequence[Column], sheet: Sheet, rows: np.ndarray, noisy: Histograms | None) -> Groups:
    """Every combination of the columns' levels or, given `noisy`, those that many people have."""
    every = Groups.crossing(columns)
    if noisy is None:
        return every
    codes = every.codes(sheet)[rows]
    counts = noisy.counts("combinations", np.bincount(codes[codes >= 0], minlength=len(every.members)))
    return Groups(columns=every.columns, members=tuple(itertools.compress(every.members, counts >= noisy.significant)))
