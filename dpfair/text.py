"""CSV files in which users' text stays text when a spreadsheet opens them."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import pandas as pd

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
# Text that already starts with apostrophes gets one more, so that reading undoes writing exactly.
_FORMULA = rf"'*(?!{_NUMBER}\Z)(?:[\t\r]|\s*[=+\-@])"
_NEEDS_GUARD = re.compile(_FORMULA)
_GUARDED = re.compile("'" + _FORMULA)
_NAMES = ("group", "positive", "dataset.target", "dataset.positive")  # text, even if it reads as a number: 007


def guard(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + value if isinstance(value, str) and _NEEDS_GUARD.match(value) else value


def unguard(value: Any) -> Any:
    """Undo `guard`."""
    return value[1:] if isinstance(value, str) and _GUARDED.match(value) else value


def _map_text(frame: pd.DataFrame, change: Callable[[Any], Any]) -> pd.DataFrame:
    changed = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind != "O":
            continue
        if any(change(value) is not value for value in column.astype(object).to_numpy()):
            changed.isetitem(position, column.astype(object).map(change).array)
    return changed.rename(columns=change)


def write_csv(frame: pd.DataFrame, target: Path | str | IO[str], header: bool = True) -> None:
    """Write `frame` without its index. A path that ends in `.gz` is compressed."""
    # The csv module quotes only the characters of the line ending, and text may hold either.
    _map_text(frame, guard).to_csv(target, index=False, header=header, lineterminator="\r\n")


def read_csv(source: Path | str | IO[str]) -> pd.DataFrame:
    """Read what `write_csv` wrote. Only an empty cell is missing: `NA` and `None` are names."""
    frame = pd.read_csv(
        source,
        keep_default_na=False,
        na_values=[""],
        dtype=dict.fromkeys(_NAMES, str),
        low_memory=False,
    )
    return _map_text(frame, unguard)
