"""CSV, TSV, Excel, Parquet and DataFrames, each as a header and a stream of batches of text."""

import csv
import gzip
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from dpfair.config import Config
from dpfair.data.table.cells import DateOrder, DecimalMark, fold_names, texts
from dpfair.data.table.frames import cell_text, column_text, series_text, with_named_index
from dpfair.errors import UserError

HEADER_WITHIN = 100  # lines
BATCH_CELLS = 1_000_000
SEPARATORS = ",;\t|"
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")

Source: TypeAlias = Path | pd.DataFrame


class Dialect(Config):
    """What a file cannot always say about itself. All of it is public."""

    sheet: str | None = None
    """The sheet of a workbook. By default, the one that has the named columns."""
    charset: str = "utf-8"
    """The character set of a text file, such as `cp1252` or `utf-16`."""
    decimal: DecimalMark | None = None
    """`point` or `comma`: how to read `1.234` and `1,234`. By default, as the file's other numbers are written."""
    dates: DateOrder | None = None
    """`day_first` or `month_first`: how to read `01/02/2024`. By default, as the column's other dates are written."""


@dataclass
class Stream:
    """A table being read. The batches hold every column, as text."""

    names: list[str]
    batches: Iterator[list[pa.Array]]
    rows: int | None = None  # where the format says so in advance
    separator: str | None = None
    notices: list[str] = field(default_factory=list)  # complete once the batches are


@contextmanager
def open_table(source: Source, wanted: Sequence[str], dialect: Dialect, option: str) -> Iterator[Stream]:
    """Open a table whose header holds the `wanted` names. `option` is the prefix of Dialect's keys in messages.

    Finding the header by names that the user gave keeps a title, or a person's row, out of the public column names.
    """
    if not isinstance(source, Path):
        yield _frame(with_named_index(source))
        return
    try:
        if source.suffix.lower() in PARQUET:
            yield _parquet(source)
        elif source.suffix.lower() in WORKBOOKS:
            yield _workbook(source, wanted, dialect.sheet, option)
        else:
            with _open_text(source, dialect.charset, option) as text:
                yield _text(text, wanted)
    except UnicodeError:
        raise UserError(
            f"{source} is not {dialect.charset} text, an Excel workbook (.xlsx) or Parquet (.parquet). Save it as "
            f"'CSV UTF-8', or name its character set: {option}charset=cp1252 for Excel's plain CSV in Western "
            f"Europe and the Americas, {option}charset=utf-16 for its 'Unicode text'."
        ) from None
    except (OSError, EOFError, zlib.error, pa.ArrowInvalid) as error:
        raise UserError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from None


def fewest_rows(path: Path, stop: int) -> int:
    """About how many rows a plain text file has at least, counted only until they pass `stop`. Other files give 0."""
    lines, quotes = -HEADER_WITHIN, 0
    if path.suffix.lower() not in (*PARQUET, *WORKBOOKS, ".gz") and path.is_file() and path.stat().st_size > stop:
        with path.open("rb") as file:
            while lines <= stop and len(block := np.frombuffer(file.read(1 << 22), np.uint8)):
                marks, breaks = np.flatnonzero(block == ord('"')), np.flatnonzero(block == ord("\n"))
                lines += int(np.sum((quotes + np.searchsorted(marks, breaks)) % 2 == 0))  # not inside a cell
                quotes += len(marks)
    return max(lines, 0)


def _batch_rows(columns: int) -> int:
    return max(BATCH_CELLS // max(columns, 10), 1)


def _frame(frame: pd.DataFrame) -> Stream:
    size = _batch_rows(frame.shape[1])
    parts = (frame.iloc[start : start + size] for start in range(0, len(frame), size))
    batches = ([series_text(column) for _, column in part.items()] for part in parts)
    return Stream([str(name) for name in frame], batches, len(frame))


def _parquet(path: Path) -> Stream:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(pa.OSFile(str(path)), pre_buffer=False, buffer_size=1 << 20)
    names = ["" if name.startswith("__index_level_") else name for name in file.schema_arrow.names]
    batches = ([column_text(column) for column in part.columns] for part in file.iter_batches(_batch_rows(len(names))))
    return Stream(names, batches, file.metadata.num_rows)


def _workbook(path: Path, wanted: Sequence[str], sheet: str | None, option: str) -> Stream:
    from python_calamine import CalamineError, CalamineWorkbook

    streams = {}
    try:
        with CalamineWorkbook.from_path(path) as book:
            titles = book.sheet_names
            for title in titles:
                if sheet is None or fold_names([title]) == fold_names([sheet]):
                    cells = book.get_sheet_by_name(title, load_merged_cells=False)
                    rows = ([cell_text(cell) for cell in row] for row in (cells.iter_rows() if cells.height else ()))
                    streams[title] = _below_header(enumerate(rows, 1), wanted)
    except CalamineError as error:
        raise UserError(f"Cannot read {path} as a workbook: {error}. Save it again as .xlsx or CSV.") from None
    if not streams:
        raise UserError(f"{path} has no sheet {sheet!r}. Set {option}sheet to one of {titles}.")
    found = {title: _found(stream.names, wanted) for title, stream in streams.items()}
    complete = [title for title in found if found[title] == len(wanted)]
    if len(complete) > 1:
        raise UserError(f"The sheets {complete} of {path} all have the columns. Choose one with {option}sheet=NAME.")
    return streams[max(found, key=found.__getitem__)]


def _open_text(path: Path, charset: str, option: str) -> IO[str]:
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        return opener(path, "rt", encoding=charset, newline="")
    except LookupError:
        raise UserError(f"{option}charset={charset} is not a character set. Try cp1252, utf-16 or utf-8.") from None


def _text(lines: IO[str], wanted: Sequence[str]) -> Stream:
    from clevercsv import Detector

    head = [lines.readline().removeprefix("\ufeff"), *islice(lines, HEADER_WITHIN - 1)]
    names = [_pieces(name) for name in wanted]
    start = int(np.argmax([sum(name <= line for name in names) for line in map(_pieces, head)]))
    # Only the header's own marks compete: a cell such as `red;green;blue` must not outvote it.
    candidates = [mark for mark in SEPARATORS if mark in head[start]] or list(SEPARATORS)
    separator = candidates[0]
    if len(candidates) > 1:
        sample = "".join(head[start : start + 20])[:20_000].replace("\0", "")
        detected = Detector().detect(sample, delimiters=candidates) if sample.strip() else None
        separator = (detected and detected.delimiter) or separator
    stream = _below_header(_records(chain(head, lines), separator), wanted)
    stream.separator = separator
    return stream


def _pieces(line: str) -> set[str]:
    """What stands between any separators, so that a title which only mentions a column is not the header."""
    return set(fold_names(re.split(f"[{SEPARATORS}]", line.replace('"', ""))))


def _records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    # Strict, since an unclosed quote would otherwise swallow the rows below it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"Line {line} of the table cannot be read ({error}). A cell that starts with a quotation mark must end "
            "with one, and the marks inside it must be doubled."
        ) from None


def _found(row: Sequence[str], wanted: Sequence[str]) -> int:
    cells = set(fold_names(row))
    return sum(name in cells for name in fold_names(wanted))


def _below_header(rows: Iterator[tuple[int, list[str]]], wanted: Sequence[str]) -> Stream:
    head = list(islice(rows, HEADER_WITHIN))
    if not head:
        return Stream([], iter(()))
    # Failing the names, the fullest row is the likeliest header to show in the message.
    ranks = [(_found(row, wanted), sum(map(bool, row))) for _, row in head]
    complete = [found == len(wanted) for found, _ in ranks]
    position = complete.index(True) if any(complete) else ranks.index(max(ranks))
    line, names = head[position]
    notices = [f"The header is on line {line}. What stands above it was skipped."] if position else []
    return Stream(names, _batches(chain(head[position + 1 :], rows), names, notices), notices=notices)


def _batches(rows: Iterator[tuple[int, list[str]]], names: list[str], notices: list[str]) -> Iterator[list[pa.Array]]:
    width = len(names)
    needed = max((position + 1 for position, name in enumerate(names) if name.strip()), default=0)
    full = _batch_rows(width) * width
    cells: list[str] = []
    skipped = 0

    def columns() -> list[pa.Array]:
        flat = texts(cells)
        cells.clear()
        return [flat.take(np.arange(position, len(flat), width)) for position in range(width)]

    for line, row in rows:
        # In a table of one column, a blank cell is all that a row with a missing value has.
        if row == names or not (row and (row[0].strip() or "".join(row).strip() or width == 1)):
            skipped += 1
            continue
        if len(row) != width:
            if len(row) < needed or "".join(row[width:]).strip():
                raise UserError(
                    f"Line {line} of the table has {len(row)} cells, but the header has {needed}. Remove the line if "
                    "it is a note. If it is a row, fill in its separators and quote the cells that contain one."
                )
            row = (row + [""] * width)[:width]
        cells += row
        if len(cells) == full:
            yield columns()
    if cells:
        yield columns()
    if skipped:
        notices.append(f"Lines that are empty or repeat the header were skipped: {skipped:,}.")
