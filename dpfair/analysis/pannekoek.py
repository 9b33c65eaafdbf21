"""The tables, t-tests and regressions of Pannekoek and Spigler, with our figures beside theirs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dpfair.analysis import published
from dpfair.analysis.comparisons import summary
from dpfair.analysis.names import PARITY
from dpfair.analysis.selection import DPSGD, best
from dpfair.analysis.settings import Budget, Scope, Setting
from dpfair.analysis.significance import ALPHA, Summary, pooled_t, regression
from dpfair.analysis.table import Table, records, spread

HEADLINE = Budget(0.1, 1e-5)
# A network's optimizer and mitigation, and the logistic model of Xu, Yuan and Wu that matches it.
NETWORKS = {
    "S-NN": ("sgd", "none", "LR"),
    "DP-NN": (DPSGD, "none", "PrivLR"),
    "F-NN": ("sgd", "reject_option", "FairLR"),
    "DPF-NN": (DPSGD, "reject_option", "PFLR*"),
}
PRIVATE = ("DP-NN", "DPF-NN")
# Each metric's name in the paper, and the scale and decimals that it is printed with.
MEASURES = {"accuracy": ("Accuracy (%)", 100, 2), PARITY: ("Risk difference", 1, 4)}


def is_pannekoek(scope: Scope) -> bool:
    return "pannekoek" in scope.experiments


def printed(metric: str) -> dict[str, Summary]:
    """The paper's table 1."""
    column = "risk_difference" if metric == PARITY else metric
    rows = published.read("pannekoek_results")[["model", f"{column}_mean", f"{column}_std", "runs"]]
    return {model: Summary(mean, std, runs) for model, mean, std, runs in rows.itertuples(index=False)}


def _spread(metric: str, found: Summary) -> str:
    _, scale, decimals = MEASURES[metric]
    return spread(found.mean * scale, found.std * scale, decimals)


def _test(metric: str, first: Summary | None, second: Summary | None) -> str | None:
    if first is None or second is None:
        return None
    _, scale, decimals = MEASURES[metric]
    if np.isnan(first.mean + second.mean):
        return "n.d."
    t, freedom, p = pooled_t(first, second)
    difference = f"{(first.mean - second.mean) * scale:.{decimals}f}"
    return f"{difference} (no test)" if np.isnan(t) else f"{difference}{'*' * (p < ALPHA)} (t({freedom}) = {t:.1f})"


@dataclass(eq=False)
class Pannekoek:
    scope: Scope

    @cached_property
    def budget(self) -> Budget | None:
        """The paper's headline budget or, where the study lacks it, its strictest."""
        return HEADLINE if HEADLINE in self.scope.budgets else min(self.scope.budgets, default=None)

    @property
    def on_papers_data(self) -> bool:
        return self.scope.dataset == "adult" and self.scope.config.get("dataset.encoding", "pannekoek") == "pannekoek"

    @cached_property
    def cells(self) -> dict[str, dict[Budget | None, Setting]]:
        """Each network's setting at each budget: the best on validation, if the sweep has several."""
        cells: dict[str, dict[Budget | None, Setting]] = {name: {} for name in NETWORKS}
        for budget in (None, *sorted(self.scope.budgets)):
            for name, (optimizer, fairness, _) in NETWORKS.items():
                pool = [s for s in self.scope.at(budget) if (s.optimizer, s.fairness) == (optimizer, fairness)]
                if setting := best([s for s in pool if s.config.get("model") == "small_mlp"] or pool):
                    cells[name][budget] = setting
        return cells

    def ours(self, metric: str) -> dict[str, Summary]:
        chosen = {name: cells.get(self.budget if name in PRIVATE else None) for name, cells in self.cells.items()}
        return {name: summary(setting, metric, ddof=1) for name, setting in chosen.items() if setting}

    def theirs(self, metric: str) -> dict[str, Summary]:
        """The published rows that are comparable with this study."""
        if not self.on_papers_data:
            return {}
        private = (
            {*PRIVATE, "PrivLR", "PFLR*"} if self.budget is None or self.budget.epsilon != HEADLINE.epsilon else ()
        )
        return {name: row for name, row in printed(metric).items() if name not in private}

    def tables(self) -> list[Table]:
        return [*self._means(), *self._tests(2, "accuracy"), *self._tests(3, PARITY), *self._fits(), *self._grid()]

    def _table(self, name: str, title: str, caption: str, rows: list[dict[str, Any]]) -> list[Table]:
        return Table.of(f"pannekoek_{name}", f"Pannekoek and Spigler, {title} ({self.scope.label})", caption, rows)

    def _means(self) -> list[Table]:
        rows: dict[str, dict[str, Any]] = {}
        for metric, (label, *_) in MEASURES.items():
            for source, summaries in (("ours", self.ours(metric)), ("published", self.theirs(metric))):
                for name, found in summaries.items():
                    rows.setdefault(name, {"Model": name})[f"{label}, {source}"] = _spread(metric, found)
        for name, found in self.ours("accuracy").items():
            rows[name]["Our runs"] = found.runs
        caption = (
            f"Test means ± sample deviations{f', with the private networks at {self.budget}' if self.budget else ''}. "
            "Risk difference is the parity gap. LR, PrivLR, FairLR and PFLR* are from Xu, Yuan and Wu (2019)."
        )
        return self._table("table_1", "table 1: accuracy and risk difference", caption, list(rows.values()))

    def _tests(self, number: int, metric: str) -> list[Table]:
        theirs, names, rows = self.theirs(metric), list(NETWORKS), []
        for source, summaries in (("ours", self.ours(metric)), ("published", theirs)):
            for position, name in enumerate(names):
                if first := summaries.get(name):
                    row: dict[str, Any] = {"Source": source, "Model": name} | dict.fromkeys(names[1:])
                    row |= {other: _test(metric, first, summaries.get(other)) for other in names[position + 1 :]}
                    rows.append(row | {"Logistic equivalent": _test(metric, first, theirs.get(NETWORKS[name][2]))})
        caption = (
            "The row's mean less the column's, with a pooled two-sided t-test. A star: p < 0.05, uncorrected. "
            "The logistic equivalents are the published rows of Xu, Yuan and Wu (2019)."
        )
        return self._table(
            f"table_{number}", f"table {number}: differences in {MEASURES[metric][0].lower()}", caption, rows
        )

    def _fits(self) -> list[Table]:
        rows = []
        for paper in records(published.read("pannekoek_regressions")):
            cells = {budget: setting for budget, setting in self.cells[paper.model].items() if budget}
            means = [setting.mean(paper.metric) for setting in cells.values()]
            if fit := regression(means, [budget.epsilon for budget in cells], [budget.delta for budget in cells]):
                row = {"Model": paper.model, "Metric": MEASURES[paper.metric][0]}
                row |= {"Test": f"F({fit.model_freedom}, {fit.residual_freedom})", "F": fit.f, "p": fit.p}
                row |= {"R squared": fit.r_squared, "Budget matters": fit.p < ALPHA}
                if self.on_papers_data:
                    row["Published"] = f"F(6, 9) = {paper.f:.2f}, p = {paper.p:g}, R squared = {paper.r_squared:.2f}"
                rows.append(row)
        caption = "Least squares on the mean of each budget, with epsilon and delta as categories."
        return self._table("regressions", "regressions: does the budget matter?", caption, rows)

    def _grid(self) -> list[Table]:
        rows = [
            {"Model": name, "Epsilon": f"{budget.epsilon:g}", "Delta": f"{budget.delta:g}"}
            | {label: _spread(metric, summary(setting, metric, ddof=1)) for metric, (label, *_) in MEASURES.items()}
            | {"Runs": setting.runs}
            for name in PRIVATE
            for budget, setting in self.cells[name].items()
            if budget
        ]
        return self._table("budgets", "every budget", "Test means ± sample deviations.", rows)
