"""`dataset=table`: the user's own file."""

import hashlib
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, field_validator

from dpfair.config import Config
from dpfair.data.dataset import Dataset, Fold, FoldRequest
from dpfair.data.encoding import Smoothing
from dpfair.data.table.cells import BLANK, fold_names
from dpfair.data.table.encoding import Column
from dpfair.data.table.files import Dialect, Source
from dpfair.data.table.folds import Folds
from dpfair.data.table.learn import Roles
from dpfair.data.table.rows import Rows
from dpfair.data.table.schema import declared_steps, read_schema
from dpfair.data.table.sheet import Sheet, read_sheet, require
from dpfair.errors import UserError

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", 'Field name "schema"')  # pydantic has a deprecated method of that name

    class _Declared(Config):
        schema: Path | None = None  # type: ignore[assignment]
        """A YAML file that declares columns' values, edges or ranges as public. What it declares costs no budget."""


class Table(Dataset, Dialect, Smoothing, _Declared):
    """A table of people in a CSV, TSV, Parquet or Excel file. Its encoding is learnt within the budget."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: Path
    """The file. It needs a header, and may have a title above that."""
    target: str = Field(min_length=1)
    """The column to predict."""
    groups: tuple[str, ...] = Field(min_length=1)
    """The columns whose combinations are the groups. A numeric one is cut into bands."""
    positive: str | None = None
    """Of two labels, the one that acceptance rates count. By default the one that says yes, or else the later one."""
    person: str | None = None
    """The column that identifies a person who may have many rows. The guarantee is then per person."""
    ignore: tuple[str, ...] = ()
    """Columns to leave out."""
    bands: tuple[tuple[str, tuple[str, ...]], ...] | None = None
    """Public edges for numeric group columns, such as `{age:[30,50]}`. By default they are learnt."""
    group_features: bool = False
    """Whether the model sees the group columns."""
    encoding_share: float = Field(0.15, ge=0.01, le=0.6)
    """The share of the budget for learning what no schema declares."""

    @field_validator("path", "schema")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()

    @field_validator("positive", mode="before")
    @classmethod
    def _boolean_as_text(cls, label: Any) -> Any:
        return str(label).lower() if isinstance(label, bool) else label

    @field_validator("bands", mode="before")
    @classmethod
    def _hashable(cls, bands: Any) -> Any:
        return tuple(bands.items()) if isinstance(bands, dict) else bands

    def fingerprint(self, data_dir: Path | None) -> str:
        return "".join(_digest(path, _stamp(path)) for path in (self.path, self.schema) if path)

    def fold(self, request: FoldRequest) -> Fold:
        return _folds(self, self.fingerprint(None))[request]

    def read(self, source: Source | None = None) -> Rows:
        """Read the file, or a DataFrame in its place."""
        named = [self.target, *self.groups, *([self.person] if self.person else [])]
        if len(set(fold_names([*named, *self.ignore]))) < len(named) + len(self.ignore) or "" in fold_names(named):
            raise UserError(
                "dataset.target, dataset.groups, dataset.person and dataset.ignore must name different columns."
            )
        declared = read_schema(self.schema, self.dates) if self.schema else {}
        sheet = read_sheet(self.path if source is None else source, named, self, self.ignore)
        return Rows.of(sheet, self._roles(sheet, declared), self.person)

    def _roles(self, sheet: Sheet, declared: dict[str, Column | None]) -> Roles:
        try:
            require([*sheet.names.values(), *self.ignore], list(declared))
        except UserError as error:
            raise UserError(f"The schema {self.schema} does not fit. {error}") from None
        declared = {sheet.name(name): column for name, column in declared.items() if name in sheet}
        target, groups = sheet.name(self.target), tuple(map(sheet.name, self.groups))
        if (labels := declared.get(target)) and (len(labels.keys) < 2 or BLANK in labels.keys):
            raise UserError(f"The schema must list two or more labels for the target {target!r}, none of them blank.")
        bands = {}
        for name, edges in self.bands or ():
            if name not in sheet or sheet.name(name) not in groups:
                raise UserError(f"dataset.bands names {name!r}, which is not one of dataset.groups.")
            bands[sheet.name(name)] = declared_steps(sheet.name(name), list(edges), self.dates)
        hidden = {target, self.person and sheet.name(self.person), *(() if self.group_features else groups)}
        inputs = tuple(name for _, name in sorted(sheet.names.items()) if name not in hidden)
        if not inputs:
            raise UserError("The table has no column to predict from, besides the target, the groups and the person.")
        return Roles(
            target=target,
            positive=self.positive,
            groups=groups,
            inputs=inputs,
            declared={name: column.renamed(name) for name, column in declared.items() if column},
            bands=bands,
            text=frozenset(name for name, column in declared.items() if column is None),
            order=self.dates,
            share=self.encoding_share,
            smoothing=self.smoothing,
        )


def _stamp(path: Path) -> tuple[int, ...]:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


@lru_cache(maxsize=64)
def _digest(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=2)
def _folds(table: Table, fingerprint: str) -> Folds:
    return Folds(table.read())
