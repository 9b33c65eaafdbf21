"""A table's columns by name, whole or in batches, within the stated limits."""

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from dpfair.data.table.cells import EITHER_MARK, Cells, DecimalMark, fold_names, matches, texts
from dpfair.data.table.files import Dialect, Source, Stream, fewest_rows, open_table
from dpfair.errors import UserError

MAX_ROWS = 10_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 250_000_000

_SAMPLE_ROWS = 2_000
_NUMBER = r"^[^\pL\d]*{}[^\pL\d]*$"


@dataclass(frozen=True, eq=False)
class Sheet:
    """Columns under their folded names. The notices hold exact counts."""

    names: dict[str, str]  # as the header spells them
    columns: dict[str, Cells]
    rows: int
    notices: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Cells:
        return self.columns[fold_names([name])[0]]

    def __contains__(self, name: str) -> bool:
        return fold_names([name])[0] in self.columns

    def name(self, name: str) -> str:
        return self.names[fold_names([name])[0]]


def read_sheet(source: Source, wanted: Sequence[str], dialect: Dialect, skip: Sequence[str] = ()) -> Sheet:
    """Read every named column but those in `skip`."""
    with open_table(source, wanted, dialect, "dataset.") as stream:
        if len(stream.names) > MAX_COLUMNS:
            raise UserError(f"The table has {len(stream.names):,} columns. The limit is {MAX_COLUMNS:,}: remove some.")
        require(stream.names, [*wanted, *skip])
        skipped = set(fold_names(skip))
        places = _places(stream, [key for key in fold_names(stream.names) if key and key not in skipped])
        most = min(MAX_ROWS, MAX_CELLS // len(stream.names))
        _check_rows(stream.rows or (fewest_rows(source, most) if isinstance(source, Path) else 0), most)
        chunks: dict[str, list[pa.Array]] = {key: [] for key in places}
        rows, unnamed = 0, set()
        for batch in stream.batches:
            rows += len(batch[0])
            _check_rows(rows, most)
            for key, place in places.items():
                chunks[key].append(batch[place])
            unnamed |= {i + 1 for i, name in enumerate(stream.names) if not name.strip() and _has_text(batch[i])}
    if not rows:
        raise UserError("The table has a header but no rows. Check that it was saved in full.")
    names = {key: stream.names[place].strip() for key, place in places.items()}
    decimal = dialect.decimal or _decimal_mark([column[0] for column in chunks.values()], stream.separator)
    columns = {key: _parse(names[key], pa.concat_arrays(chunks.pop(key)), decimal, "dataset.") for key in places}
    if unnamed:
        stream.notices.append(f"Columns without a name were left out: number {', '.join(map(str, sorted(unnamed)))}.")
    return Sheet(names, columns, rows, tuple(stream.notices))


def read_batches(source: Source, wanted: Sequence[str], dialect: Dialect, option: str) -> Iterator[Sheet]:
    """Stream the `wanted` columns. The last sheet has no rows, and carries the notices."""
    with open_table(source, wanted, dialect, option) as stream:
        require(stream.names, wanted)
        names = dict(zip(fold_names(wanted), wanted, strict=True))
        places = _places(stream, list(names))
        decimal = dialect.decimal
        for batch in stream.batches:
            decimal = decimal or _decimal_mark(batch, stream.separator)
            columns = {key: _parse(names[key], batch[place], decimal, option) for key, place in places.items()}
            yield Sheet(names, columns, len(batch[0]))
    yield Sheet(names, {key: Cells.parse(texts([])) for key in names}, 0, tuple(stream.notices))


def require(header: Sequence[str], wanted: Sequence[str]) -> None:
    """Refuse a header that lacks any of the `wanted` names."""
    present = {key: name.strip() for key, name in zip(fold_names(header), header, strict=True) if key}
    if not present:
        raise UserError("The table is empty. Check that it was saved in full.")
    missing = []
    for key, name in dict(zip(fold_names(wanted), wanted, strict=True)).items():
        if key not in present:
            close = difflib.get_close_matches(key, present, n=1, cutoff=0.75)
            missing.append(repr(name) + (f" (did you mean {present[close[0]]!r}?)" if close else ""))
    if missing:
        shown = ", ".join(repr(name[:40]) for name in list(present.values())[:60])
        raise UserError(
            f"The table has no column {', '.join(missing)}. Its header seems to be: {shown}. "
            "If that is a row of data, add a line of column names above it."
        )


def _places(stream: Stream, keys: Sequence[str]) -> dict[str, int]:
    header = fold_names(stream.names)
    uses = Counter(header)
    for key in keys:
        if uses[key] > 1:
            raise UserError(f"{uses[key]} columns are called {stream.names[header.index(key)]!r}. Rename all but one.")
    return {key: header.index(key) for key in keys}


def _check_rows(rows: int, most: int) -> None:
    if rows > most:
        raise UserError(
            f"The table has more than {most:,} rows. The limits are {MAX_ROWS:,} rows and {MAX_CELLS:,} cells: "
            "remove columns that the model does not need, or use a random sample of the people."
        )


def _has_text(column: pa.Array) -> bool:
    return bool(matches(column, r"\S").any())


def _decimal_mark(columns: Sequence[pa.Array], separator: str | None) -> DecimalMark | None:
    """The mark of the numbers that can be read in only one way. Without any, a semicolon file could have either."""
    sample = pa.concat_arrays([column[:_SAMPLE_ROWS] for column in columns])
    sample = sample.filter(~matches(sample, _NUMBER.format(EITHER_MARK)))
    comma, point = (
        int(matches(sample, _NUMBER.format(rf"(\d[\d{thousands}\pZ']*{mark}\d+|\d+({thousands}\d{{3}}){{2,}})")).sum())
        for mark, thousands in [(",", r"\."), (r"\.", ",")]
    )
    if separator == ";":
        return None if comma == point else "comma" if comma > point else "point"
    stray = min(len(columns[0]), _SAMPLE_ROWS) // 20  # a few mistyped cells do not overturn the convention
    return "comma" if comma > point + stray else "point"


def _parse(name: str, text: pa.Array, decimal: DecimalMark | None, option: str) -> Cells:
    cells = Cells.parse(text, decimal or "point")
    if decimal is None and len(
        unclear := cells.spellings.filter(matches(cells.spellings, _NUMBER.format(EITHER_MARK)))
    ):
        raise UserError(
            f"Column {name!r} holds {unclear[0].as_py()!r}, and no other number shows whether that mark separates "
            f"decimals or thousands. Name the decimal mark: {option}decimal=comma or {option}decimal=point."
        )
    return cells
