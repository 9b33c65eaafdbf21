"""A declared schema: what the user says is public about the columns, which therefore costs no budget."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from dpfair.data.encoding import Steps
from dpfair.data.table.cells import Cells, DateOrder, keys_of, texts
from dpfair.data.table.encoding import Column
from dpfair.errors import UserError

VERSION = 1
RANGE_STEPS = 16
MAX_LEVELS = 5_000
TEXT = "text"  # declares only the type: the column's numbers are codes, to be learnt as categories

Declared = dict[str, Column | None]  # None for TEXT

_FORMS = f"a list of values, `edges: [...]`, `range: [low, high]` or `{TEXT}`"


def read_schema(path: Path, order: DateOrder | None) -> Declared:
    try:
        # The base loader keeps `no`, `01` and `1e3` as the text that the user wrote.
        content = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read the schema {path}: {getattr(error, 'strerror', None) or error}") from None
    columns = content.get("columns") if isinstance(content, dict) else None
    if isinstance(content, dict) and content.get("version", str(VERSION)) != str(VERSION):
        raise UserError(f"The schema {path} has version {content['version']}, not {VERSION}. Upgrade dpfair.")
    if not isinstance(columns, dict) or set(content) - {"version", "columns"}:
        raise UserError(f"The schema {path} must hold `columns:`, and under it each column's name with {_FORMS}.")
    return {name: _column(name, entry, order) for name, entry in columns.items()}


def _column(name: str, entry: Any, order: DateOrder | None) -> Column | None:
    if entry == TEXT:
        return None
    form, items = next(iter(entry.items())) if isinstance(entry, dict) and len(entry) == 1 else ("values", entry)
    if form not in ("values", "edges", "range") or not isinstance(items, list):
        raise UserError(f"The schema must give column {name!r} {_FORMS}.")
    if not 0 < len(items) <= MAX_LEVELS or not all(isinstance(item, str) for item in items):
        raise UserError(f"The schema must list from 1 to {MAX_LEVELS:,} plain values for column {name!r}.")
    if form != "values":
        return declared_steps(name, items, order, is_range=form == "range")
    keys = keys_of(items)
    uses = Counter(keys)
    repeated = [item for item, key in zip(items, keys, strict=True) if uses[key] > 1][:4]
    if repeated:
        raise UserError(f"The schema lists {repeated} for column {name!r}, which count as one value. Keep one.")
    return Column.of_values(name, tuple(items))


def declared_steps(name: str, items: list[str], order: DateOrder | None, is_range: bool = False) -> Column:
    cells = Cells.parse(texts(items))
    dates = bool(np.isnan(cells.numbers).all())
    edges = (cells.years(order) if dates else cells.numbers)[cells.index]
    if not len(edges) or not np.isfinite(edges).all() or (np.diff(edges) <= 0).any() or (is_range and len(edges) != 2):
        wanted = "a lowest and a highest value" if is_range else "edges in ascending order"
        raise UserError(f"Column {name!r} needs {wanted}, as numbers or as dates like 2024-01-31, but has {items}.")
    if is_range:
        edges = np.unique(np.linspace(edges[0], edges[1], RANGE_STEPS + 1)[1:-1])
    return Column(levels=Steps(name=name, edges=tuple(edges.tolist())), dates=dates, order=order if dates else None)
