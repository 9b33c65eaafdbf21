"""Turn plain values into typed config objects, and pydantic's complaints into short messages."""

import collections.abc
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from dpfair.errors import UserError
from dpfair.sweep.catalog import did_you_mean
from dpfair.sweep.overrides import Typed, plain
from dpfair.sweep.sources import import_current

Built = TypeVar("Built", bound=BaseModel)
_LISTS = (tuple, list, frozenset, set, collections.abc.Sequence)


def target_class(group: str, name: str, target: Any, base: type[Built]) -> type[Built]:
    """The class that an option's `_target_` names."""
    where = f"{group}/{name}.yaml"
    if not isinstance(target, str) or "." not in target.strip("."):
        raise UserError(f"{where} needs `_target_: module.Class`, or `defaults: [OPTION]` to inherit one.")
    module, _, attribute = target.rpartition(".")
    try:
        found = getattr(import_current(module), attribute)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise UserError(
            f"{where} names {target}, which cannot be imported: {error}. Your own .py files are looked for in the "
            "current folder, the --config-dir folder and its parent."
        ) from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{where} names {target}, which must be a subclass of {base.__module__}.{base.__name__}.")
    return found


def build(cls: type[Built], values: Mapping[str, Any], prefix: str = "") -> Built:
    """Validate `values`, whose keys users know as `prefix` + key. Hydra's `???` marks one that must be given."""
    fields = cls.model_fields
    given = {
        key: _convert(value, fields[key].annotation, prefix + key) if key in fields else plain(value)
        for key, value in values.items()
        if plain(value) != "???"
    }
    unset = [prefix + key for key in values if key not in given]
    if unset:
        raise UserError(f"No value is given for {', '.join(unset)}. Add {' '.join(f'{key}=...' for key in unset)}")
    try:
        return cls(**given)
    except ValidationError as error:
        raise UserError(explain(error, cls, prefix)) from None
    except TypeError as error:
        raise UserError(f"{cls.__module__}.{cls.__name__} cannot be built: {error}") from None


def explain(error: ValidationError, cls: type[BaseModel], prefix: str = "") -> str:
    """A line for each key at fault."""
    first: dict[Any, ErrorDetails] = {}
    for problem in error.errors():
        first.setdefault(problem["loc"][:1], problem)
    return "\n".join(_sentence(problem, cls, prefix) for problem in first.values())


def _sentence(problem: ErrorDetails, cls: type[BaseModel], prefix: str) -> str:
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    if not problem["loc"]:
        return f"{reason}."
    field, value = str(problem["loc"][0]), problem["input"]
    if problem["type"] in ("missing", "extra_forbidden"):
        key = prefix + ".".join(map(str, problem["loc"]))
        if problem["type"] == "missing":
            return f"No value is given for {key}. Add {key}=..."
        return f"There is no key {key}.{did_you_mean(str(problem['loc'][-1]), cls.model_fields)}"
    kinds = _alternatives(cls.model_fields[field].annotation) if field in cls.model_fields else []
    allowed = [str(choice) for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    hint = did_you_mean(str(value), allowed)
    if problem["type"] == "string_type" and isinstance(value, int | float):
        hint = " In a YAML file, put it in quotes."
    inside = any(isinstance(step, int) for step in problem["loc"])
    shown = "null" if value is None else value
    return f"{prefix}{field}{' holds ' if inside else '='}{shown}: {reason}.{hint}"


def _alternatives(annotation: Any) -> list[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        return _alternatives(get_args(annotation)[0])
    if origin in (Union, types.UnionType):
        return [kind for member in get_args(annotation) for kind in _alternatives(member)]
    return [annotation]


def _convert(value: Any, annotation: Any, key: str) -> Any:
    """Read a value as its field wants it: the typed text for a string, and never a boolean for a number."""
    kinds = _alternatives(annotation)
    parsed = plain(value)
    if parsed is None and type(None) in kinds:
        return None
    literals = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    takes_text = str in kinds or Path in kinds
    lists = [kind for kind in kinds if get_origin(kind) in _LISTS]
    if isinstance(value, Typed) and value.text in literals:
        return value.text
    if lists and (isinstance(parsed, list) or not (takes_text or parsed is None or isinstance(parsed, dict))):
        items = value.items if isinstance(value, Typed) and value.items else parsed
        member = get_args(lists[0])[0] if len(set(get_args(lists[0])) - {...}) == 1 else Any
        return [_convert(item, member, key) for item in (items if isinstance(parsed, list) else [value])]
    if isinstance(value, Typed) and takes_text and not _has_own_type(parsed, kinds):
        return value.text
    if isinstance(parsed, bool) and bool not in kinds and (int in kinds or float in kinds):
        raise UserError(f"{key}={str(parsed).lower()}: it should be a number.")
    return parsed


def _has_own_type(parsed: Any, kinds: list[Any]) -> bool:
    """Whether a field that takes text also takes what Hydra read, as `str | int` takes 7."""
    if isinstance(parsed, dict):
        return any(kind not in (str, Path, type(None)) for kind in kinds)
    return type(parsed) in kinds or (type(parsed) is int and float in kinds)
