"""Stored results, regrouped as scopes that hold settings that hold replicates.

A scope is one dataset with one target, grouping and split. Nothing is ever pooled or selected across scopes.
A replicate is a seed and a fold.
"""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dpfair.analysis.names import DATASETS, METRICS, MITIGATIONS, optimizer_name
from dpfair.errors import UserError

SPLITS = ("validation", "test")
CHOICES = ("dataset", "model", "optimizer", "fairness", "metrics")
# These change how rows are shown to a model, but not the rows, labels, groups or splits: they may be tuned.
TUNABLE_DATASET_KEYS = ("dataset.group_features", "dataset.encoding_share", "dataset.smoothing")
_FACTS = ("epsilon_spent", "noise_multiplier", "rows", "needs_group")
_NOT_METRICS = {
    *CHOICES,
    *_FACTS,
    *("experiment", "privacy", "seed", "fold", "folds", "split", "status", "sample_rate", "steps", "accountant"),
    *("train_rows", "unaccounted", "bound_met", "undefined", "data_dir"),
}
_REQUIRED = ("dataset", "optimizer", "seed", "fold", "split", "status")


class Budget(NamedTuple):
    epsilon: float
    delta: float

    def __str__(self) -> str:
        return f"epsilon {self.epsilon:.12g}, delta {self.delta:.12g}"


def budget_name(budget: Budget | None) -> str:
    return str(budget) if budget else "not private"


@dataclass(eq=False)
class Setting:
    """One configuration. Its arrays have an entry for each replicate of the scope."""

    config: dict[str, str]  # as text, without the keys that it does not use
    ok: np.ndarray
    diverged: np.ndarray
    unaccounted: str
    scope: "Scope" = field(repr=False)
    index: int = field(repr=False)

    def values(self, metric: str, split: str = "test") -> np.ndarray:
        table = self.scope.values.get((metric, split))
        return np.full(len(self.ok), np.nan) if table is None else table[self.index]

    def mean(self, metric: str, split: str = "test") -> float:
        """The mean over finished runs. It is undefined if the metric is undefined in any of them."""
        return float(self.values(metric, split)[self.ok].mean()) if self.runs else np.nan

    def std(self, metric: str, split: str = "test", ddof: int = 0) -> float:
        return float(self.values(metric, split)[self.ok].std(ddof=ddof)) if self.runs > max(ddof, 1) else np.nan

    @cached_property
    def runs(self) -> int:
        return int(self.ok.sum())

    @cached_property
    def budget(self) -> Budget | None:
        if "privacy.epsilon" not in self.config:
            return None
        return Budget(float(self.config["privacy.epsilon"]), float(self.config.get("privacy.delta", 0)))

    @property
    def optimizer(self) -> str:
        return self.config["optimizer"]

    @property
    def fairness(self) -> str:
        return self.config.get("fairness", "none")

    @property
    def needs_group(self) -> bool:
        return bool(np.any(self.values("needs_group") == 1))

    @property
    def mitigation(self) -> str:
        """The mitigation and the metric that it aims at, in words. Empty if there is none."""
        if self.fairness == "none":
            return ""
        name, metric = MITIGATIONS.get(self.fairness, self.fairness), self.config.get("fairness.metric")
        return f"{name} ({metric.replace('_', ' ')})" if metric else name

    @property
    def method(self) -> str:
        return " + ".join(filter(None, [optimizer_name(self.optimizer), self.mitigation]))

    def describe(self) -> str:
        """The hyperparameters that set it apart from the scope's other settings."""
        return " ".join(f"{key}={self.config[key]}" for key in self.scope.varying if key in self.config)

    def groups(self, split: str = "test") -> pd.DataFrame:
        """Its rows of the groups table, with their `replicate`."""
        rows = self.scope.group_rows.get((self.index, split), [])
        return self.scope.groups.iloc[rows]

    @cached_property
    def named_groups(self) -> pd.DataFrame:
        """Its test rows of the groups that gaps compare: not everyone together, the classes, or those of no group."""
        rows = self.groups()
        return rows[rows["kind"] == "group"]


@dataclass(eq=False)
class Scope:
    config: dict[str, str]
    experiments: frozenset[str]
    replicates: list[tuple[int, int]]
    metrics: list[str]
    values: dict[tuple[str, str], np.ndarray] = field(repr=False)  # (metric, split) -> [setting, replicate]
    groups: pd.DataFrame = field(repr=False)
    settings: list[Setting] = field(default_factory=list, repr=False)
    label: str = ""

    @property
    def dataset(self) -> str:
        return self.config["dataset"]

    @property
    def validation_to_training(self) -> float:
        return 1 / (int(self.config["folds"]) - 1)

    @cached_property
    def budgets(self) -> list[Budget]:
        """Strictest delta first, and then by epsilon."""
        return sorted({setting.budget for setting in self.settings if setting.budget}, key=lambda b: b[::-1])

    @property
    def budgets_or_none(self) -> list[Budget | None]:
        """The budgets or, in a study without privacy, None alone."""
        return [*self.budgets] or [None]

    @cached_property
    def varying(self) -> list[str]:
        """The hyperparameters that take several values. Methods and budgets are not, nor a method's own defaults."""
        named = {"optimizer", "fairness", "fairness.metric", "privacy.epsilon", "privacy.delta"}
        configs = [setting.config for setting in self.settings]

        def swept(key: str) -> bool:
            group = key.partition(".")[0]
            values = {(config.get(group), config[key]) for config in configs if key in config}
            return group not in ("optimizer", "fairness") or len(values) > len(dict(values))

        return [key for key in varying_keys(configs) if key not in named and swept(key)]

    @cached_property
    def group_rows(self) -> dict[Any, Any]:
        return self.groups.groupby(["setting", "split"]).indices if len(self.groups) else {}

    def has(self, metric: str) -> bool:
        return (metric, "test") in self.values and bool(np.isfinite(self.values[metric, "test"]).any())

    def at(self, budget: Budget | None) -> list[Setting]:
        return [setting for setting in self.settings if setting.budget == budget]


def varying_keys(configs: list[dict[str, str]]) -> list[str]:
    seen: dict[str, set[str]] = {}
    for config in configs:
        for key, value in config.items():
            seen.setdefault(key, set()).add(value)
    return [key for key, values in seen.items() if len(values) > 1]


def scopes_of(results: pd.DataFrame, groups: pd.DataFrame | None = None) -> list[Scope]:
    if results.empty:
        return []
    if absent := [column for column in _REQUIRED if column not in results]:
        raise UserError(f"These results lack the columns {', '.join(absent)}. Pass the results.csv of a study.")
    metrics = [*METRICS, *_own_metrics(results)]
    keys = [key for key in results.columns if key in CHOICES or ("." in key and key not in metrics)]
    results = _identified(results, keys)
    if groups is None or groups.empty:
        groups = pd.DataFrame(columns=[*_REQUIRED, "group", "kind", "rows"])
    groups = _identified(groups, keys)
    identity = ["folds", *(key for key in keys if key.split(".")[0] == "dataset" and key not in TUNABLE_DATASET_KEYS)]
    scopes = [_scope(rows, groups, keys, identity, metrics) for _, rows in results.groupby(identity, sort=False)]
    _label(scopes)
    order = {name: position for position, name in enumerate(DATASETS)}
    return sorted(scopes, key=lambda scope: (order.get(scope.dataset, len(order)), scope.label))


def _own_metrics(results: pd.DataFrame) -> list[str]:
    numeric = results.select_dtypes("number").dropna(axis="columns", how="all")
    return [name for name in numeric.columns if "." not in name and name not in _NOT_METRICS and name not in METRICS]


def _text(value: Any) -> str:
    """One spelling for a config value, whichever type its column was read as."""
    if isinstance(value, bool | np.bool_) or value in ("True", "False"):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value)


def _identified(frame: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    texts = {}
    for key in [*keys, "folds", "experiment", "unaccounted"]:
        codes, values = pd.factorize(frame[key] if key in frame else pd.Series(np.nan, index=frame.index))
        texts[key] = np.array([*map(_text, values), ""], dtype=object)[codes]
    # One held-out split is the first of five folds.
    texts["folds"][np.isin(texts["folds"], ["", "1"])] = "5"
    rest = frame.drop(columns=list(texts), errors="ignore").reset_index(drop=True)
    return pd.concat([pd.DataFrame(texts), rest], axis="columns").astype({"seed": object, "fold": object})


def _scope(rows: pd.DataFrame, groups: pd.DataFrame, keys: list[str], identity: list[str], metrics: list[str]) -> Scope:
    experiments = frozenset(rows["experiment"]) - {""}
    # Two studies may hold the same run. It counts once, and a finished copy beats a failed one.
    rows = rows.sort_values("status", key=lambda status: status == "failed", kind="stable")
    rows = rows.drop_duplicates([*keys, "seed", "fold", "split"]).sort_index()
    configs = rows[keys].drop_duplicates()
    replicates = rows[["seed", "fold"]].drop_duplicates().sort_values(["seed", "fold"])

    def located(frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.merge(configs.assign(setting=range(len(configs))), on=keys)
        return frame.merge(replicates.assign(replicate=range(len(replicates))), on=["seed", "fold"])

    rows = located(rows)
    shape = len(configs), len(replicates)

    def spread(part: pd.DataFrame, column: Any) -> np.ndarray:
        table = np.full(shape, np.nan)
        table[part["setting"], part["replicate"]] = np.asarray(column, dtype=float)
        return np.where(np.isfinite(table), table, np.nan)

    values, ok = {}, np.ones(shape, dtype=bool)
    for split in SPLITS:
        part = rows[(rows["split"] == split) & (rows["status"] == "ok")]
        ok &= spread(part, np.ones(len(part))) == 1
        for name in [*metrics, *_FACTS]:
            if name in part:
                values[name, split] = spread(part, pd.to_numeric(part[name], errors="coerce").astype(float))
    diverged = spread(rows, rows["status"] == "diverged") == 1
    groups = located(groups[groups["folds"] == rows["folds"].iloc[0]])
    groups = groups[ok[groups["setting"], groups["replicate"]]]
    scope = Scope(
        config={key: value for key in identity if (value := rows[key].iloc[0])},
        experiments=experiments,
        replicates=list(replicates.itertuples(index=False, name=None)),
        metrics=[metric for metric in metrics if (metric, "test") in values],
        values=values,
        groups=groups.drop(columns=keys).drop_duplicates(["setting", "replicate", "split", "kind", "group"]),
    )
    unaccounted = rows[rows["unaccounted"] != ""].groupby("setting")["unaccounted"].first().to_dict()
    for index, config in enumerate(configs.to_numpy()):
        used = {key: value for key, value in zip(keys, config, strict=True) if value}
        scope.settings.append(Setting(used, ok[index], diverged[index], unaccounted.get(index, ""), scope, index))
    return scope


def _label(scopes: list[Scope]) -> None:
    """Name each scope by its dataset, and by whatever tells it from others of that name."""
    alike: dict[str, list[Scope]] = {}
    for scope in scopes:
        name = DATASETS.get(scope.dataset) or PurePath(scope.config.get("dataset.path", "")).name or scope.dataset
        alike.setdefault(name, []).append(scope)
    for name, members in alike.items():
        keys = dict.fromkeys(key for scope in members for key in scope.config)
        differing = [key for key in keys if len({scope.config.get(key) for scope in members}) > 1]
        for scope in members:
            detail = ", ".join(f"{key.removeprefix('dataset.')}={scope.config.get(key, 'null')}" for key in differing)
            scope.label = f"{name} ({detail})" if detail else name
