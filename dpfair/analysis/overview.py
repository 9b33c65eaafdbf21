"""The tables that any sweep gets."""

from typing import Any

import pandas as pd

from dpfair.analysis.comparisons import applies, judged_metrics
from dpfair.analysis.names import heading, metric_name, optimizer_name
from dpfair.analysis.questions import MODELS, Findings
from dpfair.analysis.selection import Panel, champions_of, grouped, ranked
from dpfair.analysis.settings import Scope, Setting, budget_name
from dpfair.analysis.table import Table, records, spread

_GROUP_FACTS = {"setting", "replicate", "rows", "seed", "fold"}


def _where(panel: Panel) -> dict[str, Any]:
    return {"Dataset": panel.scope.label, "Budget": panel.condition}


def _who(setting: Setting) -> dict[str, Any]:
    return {"Dataset": setting.scope.label, "Budget": budget_name(setting.budget), "Method": setting.method}


def tuned_table(panels: list[Panel]) -> list[Table]:
    rows = [
        _who(setting)
        | {"Runs": setting.runs, "Epsilon spent": setting.mean("epsilon_spent")}
        | {
            heading(metric): spread(setting.mean(metric), setting.std(metric))
            for metric in setting.scope.metrics
            if applies(setting.scope, metric)
        }
        | {"Setting": setting.describe()}
        for setting in champions_of(panels)
    ]
    caption = "Test means ± deviations of each optimizer's best setting by validation accuracy. n.d.: not defined."
    return Table.of("tuned", "Each optimizer at its best", caption, rows)


def group_means(setting: Setting) -> pd.DataFrame:
    """Test means by kind and group. A metric that is undefined in any run is undefined."""
    rows = setting.groups()
    numeric = rows.drop(columns=["kind", "group", "positive"], errors="ignore").select_dtypes("number")
    keys = [rows["kind"], rows["group"].fillna("")]
    return numeric.groupby(keys, sort=False).mean().mask(numeric.isna().groupby(keys, sort=False).any())


def groups_table(panels: list[Panel]) -> list[Table]:
    rows = []
    for setting in champions_of(panels):
        means = group_means(setting).dropna(axis="columns", how="all")
        metrics = [name for name in means.columns if name not in _GROUP_FACTS and not name.endswith(("_low", "_high"))]
        for (kind, group), values in zip(means.index, means.to_dict("records"), strict=True):
            start = {"Group": f"class {group}" if kind == "class" else group, "Rows": round(values["rows"])}
            rows.append(_who(setting) | start | {heading(metric): values[metric] for metric in metrics})
    caption = "Test means of each optimizer's best setting. An empty cell is not defined."
    return Table.of("groups", "Results by group", caption, rows)


def group_cost_table(findings: list[Findings]) -> list[Table]:
    rows = [
        _where(found.panel)
        | {"Method": optimizer_name(found.panel.main or ""), "Group": row.group, "Rows": row.rows}
        | {"Metric": metric_name(row.metric), "Not private": row.reference, "Private": row.candidate}
        | {"Change": row.change, "Adjusted p": row.p, "Verdict": row.verdict}
        for found in findings
        if found.groups is not None
        for row in records(found.groups)
    ]
    caption = "Test means with and without privacy, each side at its best setting, on the runs that both finished."
    return Table.of("cost_by_group", "What privacy cost each group", caption, rows)


def comparisons_table(findings: list[Findings]) -> list[Table]:
    rows = []
    for found in findings:
        for candidate, reference in found.rivals:
            against = reference.method + (", untuned" if reference.optimizer == candidate.optimizer else "")
            for metric in judged_metrics(found.panel.scope):
                change = found.change(candidate, reference, metric)
                if applies(found.panel.scope, metric):
                    rows.append(
                        _where(found.panel)
                        | {"Method": candidate.method, "Against": against, "Metric": metric_name(metric)}
                        | {"Change": change.mean, "Standard error": change.error}
                        | {"Adjusted p": change.p, "Verdict": change.verdict}
                    )
    caption = "Corrected paired tests on the test split. Both sides are tuned for accuracy unless marked untuned."
    return Table.of("comparisons", "Each private optimizer against the others", caption, rows)


def selected_table(findings: list[Findings]) -> list[Table]:
    rows = [
        _where(found.panel)
        | {"Selected by": heading(score), "Model": MODELS[name].title, "Validation": setting.mean(score, "validation")}
        | {"Test": setting.mean(score), "Runs": setting.runs, "Setting": setting.describe()}
        for found in findings
        if found.panel.scope.varying
        for (score, name), setting in found.models.items()
    ]
    return Table.of("selected", "The selected settings", "The setting behind each column of the full results.", rows)


def verdicts_table(findings: list[Findings]) -> list[Table]:
    rows = [_where(found.panel) | cell._asdict() for found in findings for cell in records(found.verdicts)]
    caption = "Each cell of tables 1 to 3 and 7 to 9, with its mean change, corrected standard error and adjusted p."
    return Table.of("verdicts", "Every verdict", caption, rows)


def settings_table(scopes: list[Scope]) -> list[Table]:
    rows = []
    for scope in scopes:
        metrics = [metric for metric in scope.metrics if scope.has(metric)]
        for pool in grouped(scope.settings, lambda setting: (setting.budget, setting.method)).values():
            ranks = {setting: rank for rank, setting in enumerate(ranked(pool), start=1)}
            rows += [
                _who(setting)
                | {"Rank": ranks.get(setting)}
                | {key: setting.config.get(key) for key in scope.varying}
                | {"Runs": setting.runs, "Diverged": int(setting.diverged.sum())}
                | {"Validation accuracy": setting.mean("accuracy", "validation")}
                | {heading(metric): setting.mean(metric) for metric in metrics}
                for setting in sorted(pool, key=lambda setting: ranks.get(setting, len(pool) + 1))
            ]
    caption = (
        "Test means, with each setting's rank by validation accuracy within its method and budget. A setting that "
        "diverged or lacks runs has no rank. Choosing from the test columns would overstate the result."
    )
    return Table.of("settings", "Every setting", caption, rows)
