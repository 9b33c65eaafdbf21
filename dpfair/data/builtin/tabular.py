"""What the built-in tables share: a public schema or a paper's encoding, a label and groups."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import yaml
from pydantic import ConfigDict, field_validator, model_validator

from dpfair.data.builtin.base import Builtin, Loaded, digest
from dpfair.data.builtin.groups import GroupColumns, group_codes, group_names, spelt_as
from dpfair.data.builtin.scaling import Slot, side_by_side
from dpfair.data.dataset import Data
from dpfair.data.encoding import Categories, Encoding, Smoothing, Steps
from dpfair.data.splits import train_test

SCHEMAS = Path(__file__).parent / "schemas"


@dataclass(frozen=True, eq=False)
class Table:
    """A dataset's rows in the first paper's order. Text columns are categorical, with "" for a blank."""

    frame: pd.DataFrame
    outcomes: np.ndarray  # index into the dataset's `classes`
    fingerprint: str
    official_test_rows: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadedTable(Loaded):
    inputs: Encoding


class Tabular(Builtin, Smoothing):
    """A built-in table with two classes."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    schema_file: ClassVar[str]
    classes: ClassVar[tuple[str, str]]
    meanings: ClassVar[Mapping[str, Mapping[str, str]]] = {}  # readable group names, where the source has codes

    encoding: str
    """`default` is a public schema that costs no budget. A paper's name gives its unaccounted preprocessing."""
    positive: str
    """The class that acceptance rates, true positive rates and precision count."""
    groups: GroupColumns
    """The categorical columns whose combinations are the groups."""
    group_features: bool
    """Whether the model sees the group columns. In the papers' encodings it always does."""

    @model_validator(mode="before")
    @classmethod
    def _papers_fix_their_inputs(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("encoding", "default") != "default":
            return {**values, "group_features": True, "smoothing": 0.0}
        return values

    @field_validator("positive")
    @classmethod
    def _known_class(cls, name: str) -> str:
        return spelt_as(name, cls.classes)

    @field_validator("groups")
    @classmethod
    def _known_columns(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(spelt_as(name, _categorical(cls.schema_file)) for name in names))

    @abstractmethod
    def read(self, data_dir: Path | None) -> Table:
        """Fetch, check and parse the files."""

    @abstractmethod
    def paper_slots(self, frame: pd.DataFrame) -> list[Slot]:
        """The inputs under a paper's encoding."""

    def split_rows(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """The rows for the folds, and the test rows."""
        return train_test(len(table.frame))

    @property
    def unaccounted(self) -> str | None:
        return None if self.encoding == "default" else "scaling and categories read from all rows"

    def load(self, data_dir: Path | None) -> LoadedTable:
        table = self.read(data_dir)
        schema = public_schema(self.schema_file)
        hidden = () if self.group_features else self.groups
        shown = tuple(c for c in schema.columns if c.name in table.frame and c.name not in hidden)
        inputs = Encoding(columns=shown, smoothing=self.smoothing)
        if self.encoding == "default":
            features = inputs.features([_codes(column, table.frame) for column in inputs.columns])
            fingerprint = digest(table.fingerprint, schema.model_dump_json())
        else:
            features, fingerprint = side_by_side(self.paper_slots(table.frame)), table.fingerprint
        columns = self._group_columns()
        names = group_names([[self.meanings.get(c.name, {}).get(v, v) for v in c.values] for c in columns])
        positive = self.classes.index(self.positive)
        data = Data(
            features=features,
            labels=(table.outcomes == positive).astype(np.int32),
            groups=group_codes([_codes(c, table.frame) for c in columns], [len(c.values) for c in columns]),
            class_names=(self.classes[1 - positive], self.positive),
            group_names=names,
            groups_are_features=self.group_features,
        )
        return LoadedTable(data, *self.split_rows(table), fingerprint, inputs=inputs)

    def whole(self, data_dir: Path | None) -> tuple[Data, Encoding, tuple[Categories, ...]]:
        loaded = self.loaded(data_dir)
        assert isinstance(loaded, LoadedTable)
        return loaded.data, loaded.inputs, tuple(self._group_columns())

    def _group_columns(self) -> list[Categories]:
        return [_categorical(self.schema_file)[name] for name in self.groups]


@cache
def public_schema(file: str) -> Encoding:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return Encoding.model_validate(yaml.load((SCHEMAS / file).read_bytes(), loader))


@cache
def _categorical(file: str) -> dict[str, Categories]:
    return {column.name: column for column in public_schema(file).columns if isinstance(column, Categories)}


def _codes(column: Steps | Categories, frame: pd.DataFrame) -> np.ndarray:
    cells = frame[column.name]
    if isinstance(column, Steps):
        return column.codes(cells.to_numpy())
    return column.codes(cells.cat.categories.to_numpy())[cells.cat.codes.to_numpy()]
