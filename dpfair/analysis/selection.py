"""Choosing among settings. Everything here reads the validation split alone."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np

from dpfair.analysis.names import OPTIMIZERS
from dpfair.analysis.settings import Budget, Scope, Setting, budget_name

DPSGD = "dpsgd"
GLOBAL_ADAPT = "dpsgd_global_adapt"
CLIPS = ("best", "worst")
Key = TypeVar("Key", bound=Hashable)


def grouped(settings: Iterable[Setting], key: Callable[[Setting], Key]) -> dict[Key, list[Setting]]:
    groups: dict[Key, list[Setting]] = {}
    for setting in settings:
        groups.setdefault(key(setting), []).append(setting)
    return groups


def contenders(settings: Iterable[Setting]) -> tuple[list[Setting], np.ndarray]:
    """The settings that can be compared fairly, and the replicates to compare them on.

    Folds differ in difficulty, so a mean over fewer folds could win by luck. The replicates are the set that most
    settings finished, and a setting that lacks one of them is out. So is one that ever diverged, unless all did.
    """
    finished = [setting for setting in settings if setting.runs]
    stable = [setting for setting in finished if not setting.diverged.any()] or finished
    if not stable:
        return [], np.zeros(0, dtype=bool)
    votes = Counter(setting.ok.tobytes() for setting in stable)
    shared = max(stable, key=lambda setting: (votes[setting.ok.tobytes()], setting.runs)).ok
    return [setting for setting in stable if setting.ok[shared].all()], shared


def ranked(settings: Iterable[Setting], score: str = "accuracy") -> list[Setting]:
    """The contenders, best first by mean validation score. Ties do not depend on the order of the rows."""
    pool, shared = contenders(settings)
    means = {setting: setting.values(score, "validation")[shared].mean() for setting in pool}
    scored = [setting for setting in pool if np.isfinite(means[setting])]
    return sorted(scored, key=lambda setting: (-round(means[setting], 12), sorted(setting.config.items())))


def best(settings: Iterable[Setting], score: str = "accuracy", clip: str = "best") -> Setting | None:
    order = ranked(settings, score)
    return order[0 if clip == "best" else -1] if order else None


@dataclass(eq=False)
class Panel:
    """The settings that the first paper's questions compare: one scope, one budget and one mitigation."""

    scope: Scope
    budget: Budget | None
    baselines: list[Setting] = field(repr=False)  # not private
    private: dict[str, list[Setting]] = field(repr=False)  # by optimizer
    mitigation: str = ""
    label: str = ""
    _tuned: dict[tuple[str | None, str], Setting | None] = field(default_factory=dict, repr=False)

    @property
    def condition(self) -> str:
        return ", ".join(filter(None, [budget_name(self.budget), self.mitigation]))

    @property
    def main(self) -> str | None:
        """The private optimizer that stands for privacy: DPSGD where the study has it."""
        return next((optimizer for optimizer in self.private if self.tuned(optimizer)), None)

    @property
    def clips(self) -> tuple[str, ...]:
        """The worst clip is a case of its own only where there was a choice of clips."""
        several = any(len(pool) > 1 for recipes in self.recipes.values() for pool in recipes.values())
        return CLIPS if several else CLIPS[:1]

    def tuned(self, optimizer: str | None = None, score: str = "accuracy") -> Setting | None:
        """An optimizer's best setting. Without an optimizer, the best that is not private."""
        if (optimizer, score) not in self._tuned:
            pool = self.baselines if optimizer is None else self.private.get(optimizer, [])
            self._tuned[optimizer, score] = best(pool, score)
        return self._tuned[optimizer, score]

    def untuned(self, optimizer: str, score: str = "accuracy", clip: str = "best") -> Setting | None:
        """A private optimizer at the tuned non-private setting, with its best or worst clip."""
        baseline = self.tuned(None, score)
        return baseline and best(self.recipes[optimizer].get(self.recipe(baseline), []), score, clip)

    def by_recipe(self, optimizer: str, clip: str) -> dict[Hashable, Setting]:
        """For every recipe, the optimizer's setting with the best or worst clip by accuracy."""
        chosen = {recipe: best(pool, clip=clip) for recipe, pool in self.recipes[optimizer].items()}
        return {recipe: setting for recipe, setting in chosen.items() if setting}

    def recipe(self, setting: Setting) -> Hashable:
        """The hyperparameters that a setting shares with training that is not private."""
        return tuple(setting.config.get(key) for key in self._recipe_keys)

    @cached_property
    def recipes(self) -> dict[str, dict[Hashable, list[Setting]]]:
        names = {DPSGD, GLOBAL_ADAPT, *self.private}
        return {name: grouped(self.private.get(name, []), self.recipe) for name in names}

    @cached_property
    def _recipe_keys(self) -> list[str]:
        reference = self.baselines or self.private.get(DPSGD, [])
        keys = {key for setting in reference for key in setting.config} - {"optimizer", "optimizer.clip"}
        return sorted(key for key in keys if not key.startswith("fairness"))

    def champions(self) -> list[Setting]:
        """Each optimizer's most accurate setting, the non-private one first."""
        return [setting for optimizer in (None, *self.private) if (setting := self.tuned(optimizer))]


def champions_of(panels: Iterable[Panel]) -> list[Setting]:
    """Panels share their non-private settings, which are listed once."""
    return list(dict.fromkeys(setting for panel in panels for setting in panel.champions()))


def _mitigation(setting: Setting) -> str:
    keys = ("fairness", "fairness.metric", "fairness.bound") if setting.fairness != "none" else ()
    return " ".join(f"{key}={setting.config[key]}" for key in keys if key in setting.config)


def panels_of(scopes: list[Scope]) -> list[Panel]:
    """A panel for each scope and budget, of its unmitigated settings or, where it has none, of each mitigation."""
    order = {name: position for position, name in enumerate(OPTIMIZERS)}
    panels = []
    for scope in scopes:
        baselines = grouped(scope.at(None), _mitigation)
        found = []
        for budget in scope.budgets_or_none:
            pools = grouped(scope.at(budget), _mitigation)
            for mitigation in [""] if "" in pools else sorted(pools):
                private = grouped(pools[mitigation] if budget else [], lambda setting: setting.optimizer)
                private = dict(sorted(private.items(), key=lambda item: (order.get(item[0], len(order)), item[0])))
                found.append(Panel(scope, budget, baselines.get(mitigation, []), private, mitigation))
        for panel in found:
            panel.label = f"{scope.label}, {panel.condition}" if len(found) > 1 else scope.label
        panels += found
    return panels
