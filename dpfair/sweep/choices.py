"""Which keys each option has, and one shared object for each distinct set of its values."""

from collections.abc import Mapping
from typing import Any

from dpfair.config import Choice
from dpfair.data.dataset import Dataset
from dpfair.engine.optimizer import Optimizer
from dpfair.errors import UserError
from dpfair.fairness.metrics import Metrics
from dpfair.fairness.mitigation import Mitigation
from dpfair.models.model import Model
from dpfair.privacy.budget import Privacy
from dpfair.sweep.build import build, target_class
from dpfair.sweep.catalog import Catalog, did_you_mean
from dpfair.sweep.experiment import Design, Grid
from dpfair.sweep.options import GROUPS, Repeats
from dpfair.sweep.overrides import plain

_BASES: dict[str, Any] = {
    "dataset": Dataset,
    "model": Model,
    "optimizer": Optimizer,
    "privacy": Privacy,
    "fairness": Mitigation,
    "metrics": Metrics,
}


class Choices:
    def __init__(self, catalog: Catalog, design: Design) -> None:
        self.catalog = catalog
        self.design = design
        self._classes: dict[tuple[str, str], type[Choice]] = {}
        self._made: dict[tuple[str, str], Choice] = {}
        self._used: set[str] = set()
        self._dropped: dict[str, dict[str, str]] = {}  # key -> the choices of a setting that has no use for it

    def narrow(self, grid: Grid, names: dict[str, str]) -> Grid:
        """The grid for one option per group, without the axes that would only make duplicates."""
        private = getattr(self._class("optimizer", names["optimizer"]), "private", False)
        narrowed = {}
        for key, axis in grid.items():
            group, _, path = key.partition(".")
            if group not in GROUPS:
                used = key in Repeats.model_fields
            elif group == "privacy" and not private:
                used = False
            else:
                used = not path or path.partition(".")[0] in self._fields(group, names[group])
            if used:
                self._used.add(key)
                narrowed[key] = [names[key]] if key in GROUPS else axis
            else:
                self._dropped.setdefault(key, names)
        return narrowed

    def check_keys(self, typed: frozenset[str]) -> list[str]:
        """Refuse the keys that no option has, and give a notice for each typed key that no run uses."""
        notices = []
        for key, names in self._dropped.items():
            if key in self._used:
                continue
            group, _, path = key.partition(".")
            owners = self._owners(group, path) if group in GROUPS else []
            if not owners:
                raise UserError(self._unknown(key, names, typed))
            if key not in typed:
                continue
            if group == "dataset":  # going on would train on other data than the user has in mind
                raise UserError(f"dataset={names[group]} has no key {key}. It is for dataset={' or '.join(owners)}.")
            if group == "privacy":
                notices.append(f"{key} is ignored: optimizer={names['optimizer']} is not private.")
            else:
                notices.append(f"{key} is ignored: {group}={names[group]} does not use it.")
        return notices

    def values(self, group: str, point: Mapping[str, Any]) -> dict[str, Any]:
        """The option's defaults, under what the experiment pins for it, under the point's own values."""
        values = self.catalog.option(group, point[group]) | self.design.pinned_for(group, point[group])
        for key, value in point.items():
            if key.startswith(f"{group}."):
                values = _assign(values, key.split(".")[1:], value)
        return values

    def interpolates(self, grid: Grid) -> bool:
        written: list[Any] = [self.values(group, {group: grid[group][0]}) for group in GROUPS if group in grid]
        written += [plain(value) for key, axis in grid.items() if "." in key for value in axis]
        return "${" in str(written)

    def make(self, group: str, name: str, values: Mapping[str, Any]) -> Choice:
        fields = {key: value for key, value in values.items() if key != "_target_"}
        return self.only(group, build(self._class(group, name), fields | {"name": name}, f"{group}."))

    def only(self, group: str, made: Choice) -> Choice:
        """The one object that stands for all choices equal to this."""
        return self._made.setdefault((group, made.model_dump_json()), made)

    def _class(self, group: str, name: str) -> type[Choice]:
        if (group, name) not in self._classes:
            target = self.catalog.option(group, name).get("_target_")
            self._classes[group, name] = target_class(group, name, target, _BASES[group])
        return self._classes[group, name]

    def _fields(self, group: str, name: str) -> list[str]:
        return [field for field in self._class(group, name).model_fields if field != "name"]

    def _written(self, group: str, name: str) -> list[str]:
        """An option's keys by its YAML alone, since importing its class may import torch."""
        try:
            return [key for key in self.catalog.option(group, name) if key != "_target_"]
        except UserError:  # a broken file matters only when it is chosen
            return []

    def _owners(self, group: str, path: str) -> list[str]:
        field = path.partition(".")[0]
        return [name for name in self.catalog.names(group) if not path or field in self._written(group, name)]

    def _unknown(self, key: str, names: dict[str, str], typed: frozenset[str]) -> str:
        top = [*GROUPS, "experiment", *self.catalog.top_level]
        dotted = {
            f"{group}.{field}": field
            for group in GROUPS
            for name in self.catalog.names(group)
            for field in self._written(group, name)
        }
        group, _, field = key.rpartition(".")
        elsewhere = [known for known, last in dotted.items() if last == field]
        hint = f" Did you mean {elsewhere[0]}?" if elsewhere else did_you_mean(key, [*top, *dotted])
        if group in GROUPS:
            siblings = [last for known, last in dotted.items() if known.startswith(f"{group}.")]
            hint = did_you_mean(field, siblings).replace("mean ", f"mean {group}.") or (hint if elsewhere else "")
            known = f"{group}={names[group]} has: {', '.join(self._fields(group, names[group])) or 'no keys'}"
        else:
            known = f"The top level has: {', '.join(top)}"
        return f"There is no key {key}{'' if key in typed else ', which the experiment sets'}.{hint} {known}."


def _assign(values: Any, path: list[str], value: Any) -> dict[str, Any]:
    """A copy of nested values with one of them replaced."""
    values = plain(values) if isinstance(plain(values), dict) else {}
    inner = value if len(path) == 1 else _assign(values.get(path[0]), path[1:], plain(value))
    return {**values, path[0]: inner}
