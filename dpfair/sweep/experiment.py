"""Experiments, and how the command line changes them. The result is a union of plain grids."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping
from typing import Any

from hydra.core.override_parser.types import Glob
from pydantic import field_validator

from dpfair.config import Config, Count
from dpfair.errors import UserError
from dpfair.sweep.build import build
from dpfair.sweep.catalog import Catalog, as_dict, chosen_in, did_you_mean
from dpfair.sweep.options import GROUPS, Repeats, Seed
from dpfair.sweep.overrides import MAX_RUNS, Axis, Interval, Typed, parse_axis, plain

Axes = dict[str, Axis]
Grid = dict[str, list[Any]]  # a group's axis holds the names of its options


class Search(Config):
    samples: Count
    """How many settings to draw. No setting of a finite space is drawn twice."""
    seed: Seed = 0
    """Seeds the draws. It is 0 if left out."""
    over: dict[str, Any] | list[str]
    """The axes to draw from, or the keys of those among the grid's axes. Every draw is crossed with the rest."""


class Block(Config):
    set: dict[str, Any] = {}  # noqa: RUF012
    """Pinned values, under dotted keys."""
    grid: list[dict[str, Any]] = []  # noqa: RUF012
    """One grid, or a list of grids whose runs are joined."""
    search: Search | None = None
    """Makes it a random search."""

    @field_validator("grid", mode="before")
    @classmethod
    def _one_grid(cls, grid: Any) -> Any:
        return [grid] if isinstance(grid, dict) else grid


class Experiment(Block):
    options: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    """Values pinned for one option alone, under a key such as `model/mlp`."""
    datasets: dict[str, Block] = {}  # noqa: RUF012
    """What differs for some datasets, under a key such as `mnist,celeba`. `set` adds; `grid` and `search` replace."""


def load_experiment(catalog: Catalog, name: str) -> Experiment:
    catalog.require("experiment", name)
    file = catalog.file(f"experiment/{name}")
    if file.header.get("package") == "_global_":  # Hydra's usual way to write an experiment
        values = _flatten(as_dict(file))
        params = "hydra.sweeper.params."
        grid = {key.removeprefix(params): value for key, value in values.items() if key.startswith(params)}
        pinned = {key: value for key, value in values.items() if not key.startswith(params)}
        return Experiment(set=chosen_in(file) | pinned, grid=[grid])
    try:
        experiment = build(Experiment, catalog.option("experiment", name))
        _check_names(experiment, catalog)
    except UserError as error:
        raise UserError(f"experiment/{name}.yaml: {error}") from None
    return experiment


def _check_names(experiment: Experiment, catalog: Catalog) -> None:
    """A misspelt name would match nothing, and the experiment would quietly run without what it pins."""
    for option in experiment.options:
        group, _, name = option.partition("/")
        if group not in GROUPS:
            raise UserError(f"the keys under `options` are GROUP/OPTION, such as model/mlp, and not {option}.")
        catalog.require(group, name)
    for names in experiment.datasets:
        for name in _dataset_names(names):
            catalog.require("dataset", name)
    blocks = [experiment, *experiment.datasets.values()]
    axes = {key for block in blocks for grid in block.grid for key in grid}
    for search in filter(None, (block.search for block in blocks)):
        if isinstance(search.over, list) and (stray := [key for key in search.over if key not in axes]):
            raise UserError(
                f"search.over has {stray[0]}, which is not an axis of `grid`.{did_you_mean(stray[0], axes)}"
            )


def _dataset_names(key: str) -> list[str]:
    return key.replace(",", " ").split()


def _flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {prefix + key: value}
    return flat


class Design:
    """An experiment under the command line's axes. With no experiment it is the command line's one grid."""

    def __init__(self, catalog: Catalog, experiment: Experiment, typed: Axes, removed: frozenset[str]) -> None:
        self.catalog = catalog
        self.experiment = experiment
        self.typed = self._named(typed)
        self.removed = removed
        if "privacy" in typed:  # a named budget is a value of epsilon
            self.removed |= {"privacy.epsilon"}
        if any(plain(steps) is not None for steps in _values(typed.get("optimizer.steps", []))):
            self.typed.setdefault("optimizer.epochs", [None])  # or else the experiment's epochs would win

    def pinned_for(self, group: str, name: str) -> dict[str, Any]:
        pinned = self.experiment.options.get(f"{group}/{name}", {})
        return {key: value for key, value in pinned.items() if f"{group}.{key}" not in self.removed}

    def grids(self, samples: int | None, seed: int | None) -> Iterator[Grid]:
        for dataset, block in self._blocks():
            pinned = self._read({key: [value] for key, value in block.set.items()})
            over = block.search.over if block.search else []
            drawn = self._read(over) if isinstance(over, dict) else {}
            defaults: Axes = {group: [self.catalog.default_choices[group]] for group in GROUPS}
            union = [defaults | pinned | self._read(grid) | drawn for grid in block.grid or [{}]]
            for grid in self._with_typed_choices(union):
                if dataset is not None and "dataset" not in self.typed and dataset not in _values(grid["dataset"]):
                    continue
                axes = grid | {key: axis for key, axis in self.typed.items() if key not in GROUPS}
                if dataset is not None:
                    axes["dataset"] = [dataset]
                if block.search:
                    start = block.search.seed if seed is None else seed
                    yield from _draw(axes, list(over), samples or block.search.samples, start)
                else:
                    yield from _draw(axes, [], samples, seed or 0)

    def _blocks(self) -> Iterator[tuple[str | None, Block]]:
        whole = self.experiment
        if not whole.datasets:
            yield None, whole
            return
        default = whole.set.get("dataset", self.catalog.default_choices["dataset"])
        axes = [self._read({"dataset": grid.get("dataset", default)})["dataset"] for grid in whole.grid or [{}]]
        for name in _values(self.typed.get("dataset", [])) or dict.fromkeys(itertools.chain(*map(_values, axes))):
            block: Block = whole
            for names, own in whole.datasets.items():
                if name in _dataset_names(names):
                    block = Block(
                        set=block.set | own.set, grid=own.grid or block.grid, search=own.search or block.search
                    )
            yield name, block.model_copy(update={"set": block.set | {"dataset": name}})

    def _with_typed_choices(self, union: list[Axes]) -> list[Axes]:
        """Give every grid the options that were typed, each with the axes that the experiment meant for it."""
        for group in GROUPS:
            if group in self.typed:
                union = [_choose(grid, group, name, union) for name in _values(self.typed[group]) for grid in union]
        return union

    def _read(self, written: Mapping[str, Any]) -> Axes:
        axes: Axes = {}
        for key, values in written.items():
            if values == []:
                raise UserError(f"The experiment's axis {key} has no values.")
            if key not in self.removed:
                one_or_more = values if isinstance(values, list) else [values]
                axes[key] = parse_axis(key, values) if isinstance(values, str) else one_or_more
        return self._named(axes)

    def _named(self, axes: Axes) -> Axes:
        named = dict(axes)
        for group in set(GROUPS) & set(axes):
            axis = axes[group]
            if isinstance(axis, Glob):
                axis = axis.filter(self.catalog.names(group))
            if isinstance(axis, Interval) or not axis:
                raise UserError(f"{group} needs one or more of: {', '.join(self.catalog.names(group))}.")
            names = dict.fromkeys(value.text if isinstance(value, Typed) else str(value) for value in axis)
            for name in names:
                self.catalog.require(group, name)
            named[group] = list(names)
        return named


def _values(axis: Axis) -> list[Any]:
    return axis if isinstance(axis, list) else []


def _choose(grid: Axes, group: str, name: str, union: list[Axes]) -> Axes:
    """A grid that was written for other options borrows this one's axes, so that it adds no stray default runs."""
    if name in _values(grid[group]):
        return grid | {group: [name]}
    related = (group, "privacy") if group == "optimizer" else (group,)

    def own_axes(donor: Axes) -> Axes:
        return {key: axis for key, axis in donor.items() if key.partition(".")[0] in related}

    for donor in union:
        if name in _values(donor[group]):
            rest = {key: axis for key, axis in grid.items() if key not in own_axes(grid)}
            return rest | own_axes(donor) | {group: [name]}
    fullest = max(map(own_axes, [grid, *union]), key=lambda axes: sum(len(_values(axis)) for axis in axes.values()))
    return grid | fullest | {group: [name]}


def _draw(axes: Axes, over: list[str], samples: int | None, seed: int) -> Iterator[Grid]:
    """The grid itself, or a grid for each random draw."""
    for key, axis in axes.items():
        if isinstance(axis, Glob):
            raise UserError(f"{key}: glob() picks among a group's options, as in optimizer=glob(dpsgd*).")
    fixed = {key: axis for key, axis in axes.items() if isinstance(axis, list)}
    intervals = {key: axis for key, axis in axes.items() if isinstance(axis, Interval)}
    if samples is None:
        if intervals:
            raise UserError(f"{next(iter(intervals))} is an interval, so say how many values to draw: add samples=20.")
        yield fixed
        return
    if samples > MAX_RUNS:
        raise UserError(f"samples={samples} is too many: a sweep may have at most {MAX_RUNS:,} runs.")
    if not over and not intervals:
        over = [key for key in fixed if key not in GROUPS and key not in Repeats.model_fields]
    finite = {key: fixed[key] for key in sorted(over) if key in fixed}
    size = math.prod(map(len, finite.values()))
    generator = random.Random(seed)  # only random() is used: Python keeps its stream the same in every version
    seen: set[tuple[int, ...]] = set()
    drawn = 0
    while drawn < (samples if intervals else min(samples, size)):
        point = tuple(int(generator.random() * len(axis)) for axis in finite.values())
        if intervals or point not in seen:
            seen.add(point)
            drawn += 1
            picked = {key: [axis[index]] for (key, axis), index in zip(finite.items(), point, strict=True)}
            yield fixed | picked | {key: [intervals[key].draw(generator)] for key in sorted(intervals)}
