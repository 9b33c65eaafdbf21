"""The most accurate method for a privacy budget and a gap, chosen on validation means alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpfair.analysis.command import command
from dpfair.analysis.names import GAP_OF, PARITY, is_gap
from dpfair.analysis.selection import contenders, ranked
from dpfair.analysis.settings import Budget, Scope, Setting, scopes_of
from dpfair.errors import UserError

USUAL_GAPS = (0.01, 0.03, 0.05, 0.1)
BOUND, CLEAR, CLOSE = "asked for the bound", "clearly within", "only just within"


@dataclass(frozen=True)
class Pick:
    setting: Setting
    evidence: str  # why its gap is taken to be small enough


def aim(setting: Setting) -> str | None:
    """The gap that a setting's mitigation names, as a column of the results."""
    metric = setting.config.get("fairness.metric")
    if metric is None and "fairness.bound" in setting.config:
        return PARITY
    return GAP_OF.get(metric or "")


def bound(setting: Setting, metric: str) -> float:
    return float(setting.config.get("fairness.bound", np.nan)) if aim(setting) == metric else np.nan


def aimed_gaps(scope: Scope) -> list[str]:
    """The gaps that the scope's mitigations aim at or, without any, the first that is defined."""
    aims = {aim(setting) for setting in scope.settings}
    found = [metric for metric in GAP_OF.values() if metric in aims and scope.has(metric)]
    return found or [metric for metric in (PARITY, "accuracy_difference") if scope.has(metric)][:1]


def accounted(settings: list[Setting]) -> list[Setting]:
    """Without the settings that leave more outside epsilon than others do, which would be an unfair advantage."""
    least = min((setting.unaccounted for setting in settings if setting.runs), key=len, default="")
    return [setting for setting in settings if setting.unaccounted == least]


def _evidence(setting: Setting, replicates: np.ndarray, metric: str, gap: float) -> str | None:
    gaps = setting.values(metric, "validation")[replicates]
    folds = {fold for (_, fold), used in zip(setting.scope.replicates, replicates, strict=True) if used}
    rows = setting.mean("rows", "validation") * len(folds)
    # Seeds share their validation rows, so more of them do not shrink the first term: the standard error of a
    # difference between the rates of two equal groups is at most 1 / sqrt(rows).
    noise = np.sqrt((1 / rows if rows > 0 else 0) + (gaps.var(ddof=1) / len(gaps) if len(gaps) > 1 else 0))
    if bound(setting, metric) <= gap and gaps.mean() <= gap + noise:
        return BOUND
    if gaps.mean() + noise <= gap:
        return CLEAR
    return CLOSE if gaps.mean() <= gap else None


def pick(scope: Scope, budget: Budget | None, gap: float, metric: str, needs_group: bool | None = None) -> Pick | None:
    """The most accurate setting with good evidence of a gap within `gap`, or failing that, with any."""
    allowed = [setting for setting in accounted(scope.at(budget)) if needs_group in (None, setting.needs_group)]
    _, replicates = contenders(allowed)
    fallback = None
    for setting in ranked(allowed):
        evidence = _evidence(setting, replicates, metric, gap)
        if evidence in (BOUND, CLEAR):
            return Pick(setting, evidence)
        if evidence and not fallback:
            fallback = Pick(setting, evidence)
    return fallback


def pareto(settings: list[Setting], metric: str) -> list[Setting]:
    """The settings that no other beats on both validation accuracy and validation gap, widest gap first."""
    _, replicates = contenders(settings)
    front, narrowest = [], np.inf
    for setting in ranked(settings):
        gap = setting.values(metric, "validation")[replicates].mean()
        if gap < narrowest:
            front.append(setting)
            narrowest = gap
    return front


def best_for(
    results: pd.DataFrame,
    epsilon: float,
    gap: float,
    metric: str = "parity",
    needs_group: bool | None = None,
    *,
    delta: float | None = None,
) -> pd.Series | None:
    """The best method in `results` for a budget and a gap, or None if no setting qualifies.

    It looks at the largest studied epsilon that is at most `epsilon`, and at the smallest delta unless one is given.
    `metric` is `parity`, `equal_opportunity`, `equalized_odds` or any `_difference` column. `needs_group=False` keeps
    only the methods that predict without knowing the group.

    The result holds `method`, `evidence`, the validation means, the test means as `accuracy` and `gap`,
    `command`, and every config value under its dotted key. The test split plays no part in the choice.
    """
    scopes = scopes_of(results)
    if len(scopes) != 1:
        found = "; ".join(scope.label for scope in scopes) or "none"
        raise UserError(f"best_for needs the results of one dataset and grouping, but got: {found}. Filter the rows.")
    scope, column = scopes[0], GAP_OF.get(metric, metric)
    if not is_gap(column) or not scope.has(column):
        known = [name for name, gaps in GAP_OF.items() if scope.has(gaps)]
        known += [name for name in scope.metrics if is_gap(name) and scope.has(name)]
        raise UserError(f"These results have no gap called {metric!r}. Choose from: {', '.join(known) or 'none'}.")
    if not gap >= 0:
        raise UserError(f"The gap must be 0 or more, but is {gap}. For five points, pass 0.05.")
    within = [budget for budget in scope.budgets if budget.epsilon <= epsilon and delta in (None, budget.delta)]
    if not within:
        studied = "; ".join(map(str, scope.budgets)) or "none"
        raise UserError(
            f"No run is within that budget. Add privacy.epsilon={epsilon} to the sweep. Studied: {studied}."
        )
    budget = max(within, key=lambda budget: (budget.epsilon, -budget.delta))
    chosen = pick(scope, budget, gap, column, needs_group)
    if chosen is None:
        return None
    setting = chosen.setting
    facts = {
        "method": setting.method,
        "evidence": chosen.evidence,
        "epsilon": budget.epsilon,
        "delta": budget.delta,
        "needs_group": setting.needs_group,
        "runs": setting.runs,
        "validation_accuracy": setting.mean("accuracy", "validation"),
        "validation_gap": setting.mean(column, "validation"),
        "accuracy": setting.mean("accuracy"),
        "gap": setting.mean(column),
        "unaccounted": setting.unaccounted,
        "command": command(setting),
    }
    return pd.Series(facts | {key: _number_or_text(value) for key, value in setting.config.items()})


def _number_or_text(value: str) -> float | str:
    try:
        return int(value) if value.isdecimal() else float(value)
    except ValueError:
        return value
