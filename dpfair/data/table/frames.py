"""Typed data as text: DataFrames, Parquet columns and spreadsheet cells."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dpfair.data.builtin.sources import cache_dir
from dpfair.data.table.cells import EITHER_MARK, texts
from dpfair.errors import UserError

# A typed 1.234 is written 1.2340, which no decimal mark can turn into a thousand.
_EITHER_MARK = re.compile(f"^(-?{EITHER_MARK})$")


def cell_text(cell: Any) -> str:
    """A value as `column_text` would write it, so that a column's dtype, which one row can change, has no effect."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    return _EITHER_MARK.sub(r"\g<1>0", str(cell).removesuffix(".0"))


def column_text(column: pa.Array) -> pa.Array:
    try:
        text = column.cast(pa.large_string()).fill_null("")
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, structs and raw bytes
        return texts(map(cell_text, column.tolist()))
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        return pc.replace_substring_regex(text, _EITHER_MARK.pattern, r"\10")
    return text


def series_text(series: pd.Series) -> pa.Array:
    if series.dtype.kind in "biufM" and not isinstance(series.dtype, pd.SparseDtype):
        return column_text(pa.table({"cells": series})["cells"].combine_chunks())
    try:
        return texts(map(cell_text, series.to_numpy(object)))
    except UnicodeError:
        raise UserError(f"Column {series.name!r} holds broken text. Read it again with its right encoding.") from None


def with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """A named index, such as the person, counts as a column."""
    if not isinstance(frame, pd.DataFrame):
        raise UserError(f"Expected a pandas DataFrame, whose columns have names, but got {type(frame).__name__}.")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


@contextmanager
def stored(frame: pd.DataFrame) -> Iterator[list[str]]:
    """Keep `frame` for a study's workers in a file that only this user can read, and yield the overrides for it."""
    import pyarrow.parquet as pq
    from filelock import FileLock

    frame = with_named_index(frame)
    table = pa.table([series_text(column) for _, column in frame.items()], names=[str(name) for name in frame])
    content = pa.BufferOutputStream()
    pq.write_table(table, content)
    data = content.getvalue()
    # Named by content, so that the same call finds the runs that it finished before.
    path = cache_dir() / "frames" / f"frame-{hashlib.sha256(data).hexdigest()[:12]}.parquet"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Without the lock, one of two studies of the same frame would delete it under the other.
    with FileLock(path.with_suffix(".lock")):
        try:
            path.write_bytes(data)
            quoted = path.as_posix().replace("'", r"\'")
            yield ["dataset=table", f"dataset.path='{quoted}'"]
        finally:
            path.unlink(missing_ok=True)
