"""Write docs/config.md from the config classes' docstrings and the defaults in conf/."""

import inspect
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from hydra.utils import get_class

from dpfair.config import Config
from dpfair.sweep.catalog import Catalog
from dpfair.sweep.experiment import Experiment, Search
from dpfair.sweep.launcher import Slurm
from dpfair.sweep.options import GROUPS, Options, Repeats

PAGE = Path(__file__).with_name("config.md")
OPENING = """\
# Config reference

<!-- Generated from the config classes and conf/. To change it, edit those and run: python docs/make_config.py -->

Choose an option with `GROUP=OPTION` and set a key with `KEY=VALUE`. [Sweeps](sweeps.md) has the syntax for several
values, and `python -m dpfair.train --cfg job OVERRIDES...` shows what a command would use. `???` must be given.
"""
_TYPES = {"integer": "whole number", "string": "text", "boolean": "`true`, `false`", "null": "`null`", "object": "map"}
_LIMITS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}


def page() -> str:
    catalog = Catalog()
    top = {"": catalog.top_level}
    sections = [
        OPENING,
        "## Top level\n\nThese change a run's result, and can be swept.\n",
        _keys("", {"": Repeats}, top),
        "These say where and how a command runs.\n",
        _keys("", {"": Options}, top),
    ]
    for group in GROUPS:
        values = {name: catalog.option(group, name) for name in catalog.names(group)}
        classes = {name: get_class(own["_target_"]) for name, own in values.items()}
        sections += [
            f"## {group}\n\nThe default is `{group}={catalog.default_choices[group]}`.\n",
            _options(classes),
            _keys(f"{group}.", classes, values),
        ]
    shipped = ", ".join(f"`{name}`" for name in catalog.names("experiment"))
    sections += [
        f"## experiment\n\nThe options are {shipped}. An [experiment's file](sweeps.md#experiments) has these keys.\n",
        _keys("", {"": Experiment}),
        _keys("search.", {"": Search}),
        "## hydra.launcher\n\nWith `hydra/launcher=slurm`; see [Running on a cluster](cluster.md).\n",
        _keys("hydra.launcher.", {"": Slurm}, {"": catalog.option("hydra/launcher", "slurm")}),
    ]
    return "\n".join(filter(None, sections))


def _options(classes: Mapping[str, type]) -> str:
    names: dict[type, list[str]] = {}
    for name, cls in classes.items():
        names.setdefault(cls, []).append(f"`{name}`")
    return _table(["Option", "What it is"], ([", ".join(own), _summary(cls)] for cls, own in names.items()))


def _keys(prefix: str, classes: Mapping[str, type[Config]], values: Mapping[str, Any] | None = None) -> str:
    """A row for each key, or one for each of its meanings where options differ."""
    found: dict[str, dict[tuple[str, str], dict[str, str]]] = {}
    for option, cls in classes.items():
        for key, schema in cls.model_json_schema()["properties"].items():
            if key != "name":
                meaning = _allowed(schema), " ".join(schema["description"].split())
                default = _shown(values[option][key]) if values else ""
                found.setdefault(key, {}).setdefault(meaning, {})[option] = default
    rows = [
        [f"`{prefix}{key}`", *([_defaults(defaults, len(classes))] if values else []), *meaning]
        for key, meanings in found.items()
        for meaning, defaults in meanings.items()
    ]
    return _table(["Key", *(["Default"] if values else []), "Values", "Meaning"], rows) if rows else ""


def _defaults(by_option: dict[str, str], options: int) -> str:
    by_value: dict[str, list[str]] = {}
    for option, value in by_option.items():
        by_value.setdefault(value, []).append(option)
    return "; ".join(value + f" ({', '.join(names)})" * (len(names) < options) for value, names in by_value.items())


def _allowed(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return ", ".join(dict.fromkeys(map(_allowed, schema["anyOf"])))
    if "enum" in schema or "const" in schema:
        return ", ".join(map(_shown, schema.get("enum") or [schema["const"]]))
    kind = schema.get("format") or schema.get("type", "object")
    if kind == "array":
        return f"list ({_allowed(schema['items'])})" if "items" in schema else "list"
    limits = " and ".join(f"{sign} {schema[limit]:g}" for limit, sign in _LIMITS.items() if limit in schema)
    return f"{_TYPES.get(kind, kind)} {limits}".strip()


def _shown(value: Any) -> str:
    return f"`{yaml.safe_dump([value], default_flow_style=True).strip()[1:-1]}`".replace("'???'", "???")


def _summary(cls: type) -> str:
    return re.sub(r"\s+", " ", (inspect.getdoc(cls) or "").partition("\n\n")[0])


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
