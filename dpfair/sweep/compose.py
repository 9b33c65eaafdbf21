"""From overrides to checked, typed, distinct runs."""

import itertools
import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from dpfair.errors import UserError
from dpfair.runs.run import Run
from dpfair.sweep.build import build, explain
from dpfair.sweep.catalog import Catalog
from dpfair.sweep.choices import Choices
from dpfair.sweep.experiment import Axes, Design, Experiment, Grid, load_experiment
from dpfair.sweep.launcher import Slurm, is_for_hydra, read_hydra_overrides
from dpfair.sweep.options import GROUPS, HOLDOUT_FOLDS, Options, Repeats
from dpfair.sweep.overrides import MAX_RUNS, Assignment, Typed, assignments, parse_axis, plain
from dpfair.sweep.tables import as_text


@dataclass(frozen=True)
class Composed:
    """What a command line asks for."""

    runs: list[Run]
    options: Options
    experiment: str | None
    slurm: Slurm | None  # None to train on this machine
    notices: list[str]
    overrides: tuple[str, ...]
    typed_keys: frozenset[str]
    config_dirs: list[Path]

    def command(self, multirun: bool, overrides: Sequence[str] | None = None) -> str:
        """The train command for these overrides, or for others, quoted for a shell."""
        folders = [word for folder in self.config_dirs for word in ("--config-dir", str(folder))]
        words = self.overrides if overrides is None else overrides
        return shlex.join(["python", "-m", "dpfair.train", *["--multirun"] * multirun, *folders, *words])

    @property
    def out(self) -> Path | None:
        return self.options.out

    @property
    def device(self) -> str:
        return self.options.device


def compose_runs(
    overrides: Sequence[str], config_dirs: Sequence[str | Path] = (), *, multirun: bool = True
) -> Composed:
    """Check the overrides and give each distinct run once. Without `multirun`, a sweep is refused."""
    return Composer(overrides, config_dirs).compose(multirun)


class Composer:
    def __init__(self, overrides: Sequence[str], config_dirs: Sequence[str | Path] = ()) -> None:
        self.overrides = tuple(overrides)
        self.catalog = Catalog(config_dirs)
        given = assignments(overrides)
        self.experiment = _experiment_name(given.pop("experiment", None))
        experiment = load_experiment(self.catalog, self.experiment) if self.experiment else Experiment()
        self.hydra = read_hydra_overrides(_pinned_for_hydra(experiment) | given, self.catalog)
        given = self.hydra.others
        removed = frozenset(key for key, item in given.items() if item.prefix == "~")
        typed = {key: parse_axis(key, item.text) for key, item in given.items() if key not in removed}
        self.typed_keys = frozenset(typed)
        self.swept = [given[key] for key, axis in typed.items() if not isinstance(axis, list) or len(axis) > 1]
        pinned = {key: value for key, value in experiment.set.items() if key not in removed}
        defaults = self.catalog.top_level | pinned
        self.top_level = {key: _single(typed, key, defaults[key]) for key in Options.model_fields}
        rest = {key: value for key, value in pinned.items() if key not in self.top_level and not is_for_hydra(key)}
        self.design = Design(self.catalog, experiment.model_copy(update={"set": rest}), typed, removed)
        self.choices = Choices(self.catalog, self.design)

    def compose(self, multirun: bool) -> Composed:
        multirun = multirun or self.hydra.multirun
        if self.swept and not multirun:
            key, text = self.swept[0].key, self.swept[0].text
            raise UserError(
                f"{key}={text} is a sweep. Add --multirun to run it. "
                f"For one list write '{key}=[{text}]', and for one text with a comma in it \"{key}='{text}'\"."
            )
        grids = self._grids()
        notices = self.hydra.notices + self.choices.check_keys(self.typed_keys)
        options = build(Options, self._resolved(self.top_level, grids[0]))
        data_dir = options.data_dir and options.data_dir.absolute()
        runs: dict[tuple[int, ...], Run] = {}
        settings = set()
        for grid, interpolates in itertools.chain.from_iterable(map(self._resolvable, grids)):
            repeats = [repeat for values in _points(grid, list(Repeats.model_fields)) for repeat in _repeats(values)]
            for parts in self._settings(grid, interpolates):
                identities = tuple(map(id, parts.values()))
                settings.add(identities)
                for seed, fold, folds in repeats:
                    if (*identities, seed, fold, folds) not in runs:
                        runs[*identities, seed, fold, folds] = _run(
                            **parts, seed=seed, fold=fold, folds=folds, data_dir=data_dir, experiment=self.experiment
                        )
        if len(settings) > 1 and not multirun:
            raise UserError(f"This is a sweep of {len(settings):,} settings. Add --multirun to run it.")
        return Composed(
            list(runs.values()),
            options,
            self.experiment,
            self.hydra.slurm,
            notices,
            self.overrides,
            self.typed_keys,
            self.catalog.config_dirs,
        )

    def as_yaml(self, which: str = "job", package: str | None = None, resolve: bool = False) -> str:
        """The first setting, as Hydra's `--cfg` shows it. It is not validated, so a value may still be `???`."""
        grid = self._grids()[0]
        self.choices.check_keys(self.typed_keys)
        job = self._config(grid, next(_points(grid, list(grid))))
        hydra = {"hydra": {"launcher": self.hydra.slurm.model_dump() if self.hydra.slurm else "local"}}
        setup_globals()
        try:
            config = OmegaConf.create({"job": job, "hydra": hydra, "all": hydra | job}[which])
            shown = OmegaConf.select(config, package) if package else config
            if not OmegaConf.is_config(shown):
                raise UserError(f"--package {package} is not one of this config's groups.")
            return OmegaConf.to_yaml(shown, resolve=resolve)
        except OmegaConfBaseException as error:
            raise UserError(f"The config cannot be shown: {str(error).splitlines()[0]}") from None

    def _grids(self) -> list[Grid]:
        """Grids of one option per group, without the axes that those options do not use."""
        search = {key: self.top_level[key] for key in ("samples", "search_seed")}
        checked = build(Options, {key: self.catalog.top_level[key] for key in Options.model_fields} | search)
        repeats = {key: [self.catalog.top_level[key]] for key in Repeats.model_fields}
        grids: dict[Any, Grid] = {}
        total = 0
        for whole in self.design.grids(checked.samples, checked.search_seed):
            for names in _points(whole, GROUPS):
                grid = self.choices.narrow(repeats | whole, names)
                identity = tuple((key, axis[0] if key in GROUPS else id(axis)) for key, axis in sorted(grid.items()))
                if identity not in grids:
                    grids[identity] = grid
                    total += _size(grid)
                if total > MAX_RUNS:
                    raise UserError(
                        f"This sweep has at least {total:,} runs, and the limit is {MAX_RUNS:,}. Take fewer values, "
                        "draw a random search with samples=N, or split it into several commands."
                    )
        return list(grids.values())

    def _resolvable(self, grid: Grid) -> Iterator[tuple[Grid, bool]]:
        """A `${...}` can tie any key to any other, so a grid that has one is taken a point at a time."""
        if not self.choices.interpolates(grid):
            yield grid, False
            return
        for point in _points(grid, list(grid)):
            yield {key: [value] for key, value in point.items()}, True

    def _settings(self, grid: Grid, interpolates: bool) -> Iterator[dict[str, Any]]:
        made: dict[str, list[Any]] = {"privacy": [None]}
        for group in (group for group in GROUPS if group in grid):
            made[group] = []
            for point in _points(grid, [key for key in grid if key.partition(".")[0] == group]):
                values = self.choices.values(group, point)
                values = self._resolved(values, grid, group) if interpolates else values
                made[group].append(self.choices.make(group, point[group], values))
        for parts in itertools.product(*made.values()):
            setting = dict(zip(made, parts, strict=True))
            if not setting["optimizer"].lr:  # null may stand for a rate that the sweep also names
                rated = setting["optimizer"].model_copy(update={"lr": setting["model"].plain_rate})
                setting["optimizer"] = self.choices.only("optimizer", rated)
            yield setting

    def _config(self, grid: Grid, point: dict[str, Any]) -> dict[str, Any]:
        config = {
            group: {"name": point[group]} | self.choices.values(group, point) for group in GROUPS if group in grid
        }
        top = {key: point[key] for key in Repeats.model_fields} | self.top_level | {"experiment": self.experiment}
        return _plain_tree(config | top)

    def _resolved(self, values: dict[str, Any], grid: Grid, group: str | None = None) -> dict[str, Any]:
        """Fill in the `${...}` in `values`, from the grid's first setting."""
        pending = [key for key, value in values.items() if "${" in str(plain(value))]
        if not pending:
            return values
        setup_globals()
        try:
            config = OmegaConf.create(self._config(grid, next(_points(grid, list(grid)))))
            node = config[group] if group else config
            found = {key: node[key] for key in pending}
            found |= {key: OmegaConf.to_object(value) for key, value in found.items() if OmegaConf.is_config(value)}
        except OmegaConfBaseException as error:
            raise UserError(
                f"{', '.join(pending)} cannot be resolved: {str(error).splitlines()[0]}. "
                "Refer to a key as ${optimizer.lr}, and to a choice as ${dataset.name}."
            ) from None
        return values | {
            key: value if isinstance(value, dict | list) else Typed(value, str(value)) for key, value in found.items()
        }


def _experiment_name(item: Assignment | None) -> str | None:
    if item is None or item.prefix == "~":
        return None
    name = _single({"experiment": parse_axis(item.key, item.text)}, "experiment", None)
    return None if plain(name) is None else name.text


def _pinned_for_hydra(experiment: Experiment) -> dict[str, Assignment]:
    pinned = {key: "null" if value is None else as_text(value) for key, value in experiment.set.items()}
    return assignments(f"{key}={value}" for key, value in pinned.items() if is_for_hydra(key))


def _single(typed: Axes, key: str, default: Any) -> Any:
    axis = typed.pop(key, [default])
    if not isinstance(axis, list) or len(axis) > 1:
        raise UserError(f"{key} cannot be swept. Give one value; put it in quotes if it has a comma: \"{key}='a,b'\".")
    return axis[0]


def _points(grid: Grid, keys: Sequence[str]) -> Iterator[dict[str, Any]]:
    return (dict(zip(keys, values, strict=True)) for values in itertools.product(*(grid[key] for key in keys)))


def _size(grid: Grid) -> int:
    folds = sum(len(_repeats(values | {"seed": 0})) for values in _points(grid, ["folds", "fold"]))
    return folds * math.prod(len(axis) for key, axis in grid.items() if key not in ("folds", "fold"))


def _repeats(values: dict[str, Any]) -> list[tuple[int, int, int]]:
    repeats = build(Repeats, values)
    if repeats.fold is not None and repeats.fold >= repeats.folds:
        raise UserError(f"fold={repeats.fold} needs folds above {repeats.fold}, since folds are counted from 0.")
    folds = range(repeats.folds) if repeats.fold is None else [repeats.fold]
    return [(repeats.seed, fold, HOLDOUT_FOLDS if repeats.folds == 1 else repeats.folds) for fold in folds]


def _run(**fields: Any) -> Run:
    try:
        return Run(**fields)
    except ValidationError as error:
        raise UserError(explain(error, Run)) from None


def _plain_tree(values: dict[str, Any]) -> dict[str, Any]:
    return {key: _plain_tree(value) if isinstance(value, dict) else plain(value) for key, value in values.items()}
