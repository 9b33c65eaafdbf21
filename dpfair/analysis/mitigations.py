"""What each mitigation won back, and which method to use for a budget and a gap."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpfair.analysis.comparisons import Change, judge
from dpfair.analysis.frontier import USUAL_GAPS, Pick, aim, aimed_gaps, bound, pick
from dpfair.analysis.names import metric_name
from dpfair.analysis.selection import DPSGD, best, grouped
from dpfair.analysis.settings import Budget, Scope, Setting, budget_name
from dpfair.analysis.table import Table, spread


@dataclass(frozen=True)
class Effect:
    """A mitigation's best recipe against the best unmitigated one, where the study has that."""

    setting: Setting
    metric: str
    reference: Setting | None
    accuracy: Change | None
    gap: Change | None

    @property
    def within_bound(self) -> bool | None:
        """Whether the mean test gap is within the bound that was asked for, if one was."""
        excess = self.setting.mean(self.metric) - bound(self.setting, self.metric)
        return None if np.isnan(excess) else bool(excess <= 0)


@dataclass(frozen=True)
class Target:
    budget: Budget | None
    metric: str
    gap: float
    any_method: Pick | None
    without_group: Pick | None


@dataclass(eq=False)
class Mitigations:
    scope: Scope

    @cached_property
    def effects(self) -> list[Effect]:
        """One for each budget, method and bound. A budget's tests are one family."""
        return [effect for budget in (*self.scope.budgets, None) for effect in self._effects(self.scope.at(budget))]

    def _effects(self, settings: list[Setting]) -> list[Effect]:
        plain = grouped((setting for setting in settings if setting.fairness == "none"), lambda s: s.optimizer)
        mitigated = [setting for setting in settings if setting.fairness != "none"]
        pools = grouped(mitigated, lambda s: (s.method, float(s.config.get("fairness.bound", 0))))
        found = [
            (setting, best(plain.get(setting.optimizer) or plain.get(DPSGD, [])), aim(setting) or usual)
            for key in sorted(pools)
            if (setting := best(pools[key]))
            for usual in aimed_gaps(self.scope)[:1]
        ]
        changes = judge((new, old, name) for new, old, metric in found if old for name in ("accuracy", metric))
        return [
            Effect(new, metric, old, *(changes[new, old, name] if old else None for name in ("accuracy", metric)))
            for new, old, metric in found
        ]

    @cached_property
    def targets(self) -> list[Target]:
        """The usual gaps at each budget, and the study's own bounds."""
        scope, found = self.scope, []
        for budget in scope.budgets_or_none:
            for metric in aimed_gaps(scope):
                bounds = [bound(setting, metric) for setting in scope.at(budget)]
                for gap in sorted({*USUAL_GAPS, *(value for value in bounds if not np.isnan(value))}):
                    picks = (pick(scope, budget, gap, metric, needs_group) for needs_group in (None, False))
                    found.append(Target(budget, metric, gap, *picks))
        return found


def effects_table(studies: list[Mitigations]) -> list[Table]:
    rows = []
    for study in studies:
        for effect in study.effects:
            setting, metric, reference = effect.setting, effect.metric, effect.reference
            rows.append(
                {
                    "Dataset": study.scope.label,
                    "Budget": budget_name(setting.budget),
                    "Method": setting.method,
                    "Metric": metric_name(metric),
                    "Bound": setting.config.get("fairness.bound"),
                    "Gap": spread(setting.mean(metric), setting.std(metric)),
                    "Within the bound": effect.within_bound,
                    "Gap without": reference and reference.mean(metric),
                    "Gap verdict": effect.gap and effect.gap.verdict,
                    "Accuracy": spread(setting.mean("accuracy"), setting.std("accuracy")),
                    "Accuracy without": reference and reference.mean("accuracy"),
                    "Accuracy verdict": effect.accuracy and effect.accuracy.verdict,
                    "Needs the group": setting.needs_group,
                    "Runs": setting.runs,
                    "Setting": setting.describe(),
                }
            )
    caption = (
        "Test means ± deviations of each mitigation at its best recipe by validation accuracy, "
        "against the best unmitigated recipe at the same budget."
    )
    return Table.of("mitigations", "What each mitigation won back", caption, rows)


def targets_table(studies: list[Mitigations]) -> list[Table]:
    rows = []
    for study in studies:
        for target in study.targets:
            for among, chosen in (("all", target.any_method), ("no group needed", target.without_group)):
                row: dict[str, object] = {
                    "Dataset": study.scope.label,
                    "Budget": budget_name(target.budget),
                    "Metric": metric_name(target.metric),
                    "Gap wanted": f"{target.gap:g}",
                    "Among": among,
                    "Method": chosen.setting.method if chosen else "none qualifies",
                }
                if chosen:
                    setting = chosen.setting
                    row |= {
                        "Test accuracy": setting.mean("accuracy"),
                        "Test gap": setting.mean(target.metric),
                        "Within on test": setting.mean(target.metric) <= target.gap,
                        "Validation accuracy": setting.mean("accuracy", "validation"),
                        "Validation gap": setting.mean(target.metric, "validation"),
                        "Evidence": chosen.evidence,
                        "Runs": setting.runs,
                        "Setting": setting.describe(),
                    }
                rows.append(row)
    caption = (
        "Chosen on validation means alone: the most accurate setting that asked for the bound and whose validation gap "
        "does not contradict it, or whose validation gap is clearly within it. Only if there is none, one that is just "
        "within. The test means were read afterwards."
    )
    return Table.of("best_methods", "The best method for a budget and a gap", caption, rows)
