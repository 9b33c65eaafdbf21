"""The tables of Demelius et al., numbered as in their paper, and our figures beside theirs."""

from typing import Any

import numpy as np
import pandas as pd

from dpfair.analysis import published
from dpfair.analysis.comparisons import NOT_APPLICABLE, UNDEFINED, UNTESTED, applies, paper_verdict
from dpfair.analysis.names import DATASETS, SCORES, heading, metric_name
from dpfair.analysis.questions import MODELS, QUESTIONS, Findings, paper_metrics
from dpfair.analysis.selection import CLIPS, Panel, contenders
from dpfair.analysis.settings import SPLITS, Scope
from dpfair.analysis.significance import Summary
from dpfair.analysis.sizes import positive_share
from dpfair.analysis.table import Table, records, spread

FOLDS = 5
EPSILON = 5
# How far a tuned test accuracy may lie from the printed one, given another seed and another near-equal winner.
TOLERANCES = {"adult": 0.004, "lsac": 0.006, "compas": 0.015}
# How many settings the paper tried without privacy. Each private method tried them with three clips.
SEARCHED = {"adult": 128, "lsac": 128, "compas": 128, "acs_employment": 50, "mnist": 50, "celeba": 50}
RESULT_TABLES = {"adult": 10, "lsac": 11, "compas": 12, "acs_employment": 13, "mnist": 14, "celeba": 15}
_MARKS = {"yes_eliminated": "yes*", UNDEFINED: "n.d.", NOT_APPLICABLE: "N/A", UNTESTED: "no test"}
_STAR = "A star: tuning also removed the harm, so that the model is no longer worse than tuned SGD."
_KEY = (
    "Each cell has the answer of the paper's one-sided Welch test and, in brackets, the corrected verdict. "
    "n.d.: not defined in some run, as precision is for a group with no positive prediction. N/A: does not apply."
)
# The table's number with the best and the worst clip, its name, title and caption, and its questions.
_VERDICT_TABLES = (
    ((1, 7), "privacy_harms", "Does DPSGD do harm?", "Untuned DPSGD against tuned SGD.", {"dp_harms": ""}),
    ((2, 8), "tuning_helps", "Does tuning help?", f"Tuned against untuned DPSGD. {_STAR}", {"tuning_helps": ""}),
    (
        (3, 9),
        "global_adapt_helps",
        "Does Global-Adapt help?",
        "Global-Adapt against DPSGD, both untuned or both tuned.",
        {"global_adapt_helps_untuned": ", untuned", "global_adapt_helps_tuned": ", tuned"},
    ),
)


def follows_paper(scope: Scope) -> bool:
    return scope.dataset in RESULT_TABLES and (
        scope.config.get("dataset.encoding") == "demelius" or "demelius" in scope.experiments
    )


def _comparable(panel: Panel) -> bool:
    at_budget = panel.budget is None or panel.budget.epsilon == EPSILON
    return follows_paper(panel.scope) and at_budget and not panel.mitigation


def _mark(paper: str, corrected: str) -> str:
    mark = _MARKS.get(paper, paper)
    return mark if paper in (UNDEFINED, NOT_APPLICABLE) else f"{mark} ({corrected})"


def verdict_tables(findings: list[Findings]) -> list[Table]:
    """Tables 1 to 3 and 7 to 9."""
    tables = []
    for numbers, name, title, caption, questions in _VERDICT_TABLES:
        for number, clip in zip(numbers, CLIPS, strict=True):
            rows: dict[tuple[str, str], dict[str, str]] = {}
            for found in findings:
                for cell in records(found.verdicts):
                    if cell.clipping == clip and cell.question in questions:
                        start = {"Selected by": heading(cell.selected_by), "Metric": heading(cell.metric)}
                        row = rows.setdefault((cell.selected_by, cell.metric), start)
                        row[found.panel.label + questions[cell.question]] = _mark(cell.paper, cell.corrected)
            full_title = f"Table {number}. {title} With the {clip} clip"
            tables += Table.of(f"table_{number:02}_{name}", full_title, f"{caption} {_KEY}", list(rows.values()))
    return tables


def distribution_table(scopes: list[Scope]) -> list[Table]:
    """Table 4."""
    rows: list[dict[str, Any]] = []
    for scope in scopes:
        setting = max(
            scope.settings, key=lambda setting: (setting.runs, (setting.index, "validation") in scope.group_rows)
        )
        found: dict[Any, dict[str, Any]] = {}
        for split in reversed(SPLITS):
            part = setting.groups(split)
            part = part[part["kind"] != "class"] if len(setting.named_groups) else part
            total = part.loc[part["kind"] == "overall", "rows"].sum()
            for (kind, group), members in part.groupby(["kind", "group"], sort=False, dropna=False):
                row = found.setdefault((kind, group), {"Dataset": scope.label, "Group": group})
                row["Positive class"] = members["positive"].iloc[0] if "positive" in members else None
                row[f"Rows in {split}"] = round(members["rows"].sum() / setting.runs)
                row[f"Share of {split}"] = members["rows"].sum() / total if total else np.nan
                row[f"Positive share in {split}"] = positive_share(members).mean()
        rows += found.values()
    caption = (
        "The size of each group, and the share of its rows in the positive class. Validation is a mean over folds."
    )
    return Table.of("table_04_groups", "Table 4. Classes and groups", caption, rows)


def de_oliveira_verdicts() -> pd.DataFrame:
    """The published rows, with our own `table5` and `table6` verdicts from their means and deviations."""
    frame = published.read("de_oliveira")
    harms, helps = [], []
    for row in frame.to_dict("records"):
        sgd, untuned, tuned = (
            Summary(row[f"{model}_mean"], row[f"{model}_std"], FOLDS)
            for model in ("sgd_tuned", "dpsgd_untuned", "dpsgd_tuned")
        )
        harms.append(paper_verdict(row["metric"], untuned, sgd, harm=True))
        helps.append(paper_verdict(row["metric"], tuned, untuned, baseline=sgd))
    return frame.assign(table5=harms, table6=helps)


def de_oliveira_tables() -> list[Table]:
    """Tables 5 and 6."""
    frame, tables = de_oliveira_verdicts(), []
    source = "Welch tests on the means and deviations that de Oliveira et al. (2023) published, not on this study."
    for number, title, note in ((5, "Did DPSGD do harm", ""), (6, "Did tuning help", f" {_STAR}")):
        rows = [
            {"Metric": heading(str(metric))}
            | {DATASETS[name]: _MARKS.get(mark, mark) for name, mark in part[["dataset", f"table{number}"]].values}
            for metric, part in frame.groupby("metric", sort=False)
        ]
        title = f"Table {number}. {title} in de Oliveira et al.?"
        tables += Table.of(f"table_{number:02}_de_oliveira", title, source + note, rows)
    return tables


def result_tables(findings: list[Findings]) -> list[Table]:
    """Tables 10 to 15, and the same table without a number for any other dataset."""
    tables = []
    for scope in dict.fromkeys(found.panel.scope for found in findings):
        rows = []
        for found in (found for found in findings if found.panel.scope is scope):
            for score in SCORES:
                models = {name: found.models[score, name] for name in MODELS if (score, name) in found.models}
                for metric in paper_metrics(score) if models else ():
                    if applies(scope, metric):
                        start = {
                            "Budget": found.panel.condition,
                            "Selected by": heading(score),
                            "Metric": heading(metric),
                        }
                        cells = {
                            MODELS[name].title: spread(s.mean(metric), s.std(metric)) for name, s in models.items()
                        }
                        rows.append(start | cells)
        number = RESULT_TABLES.get(scope.dataset)
        name, title = (f"table_{number}", f"Table {number}. Full results") if number else ("results", "Full results")
        caption = "Test means ± deviations, which divide by n as the paper's do. n.d.: not defined in some run."
        tables += Table.of(f"{name}_{scope.label}", f"{title} for {scope.label}", caption, rows)
    return tables


def published_verdicts() -> pd.DataFrame:
    """The paper's marks, with our `verdict` on each from the means and deviations that it prints."""
    results = published.read("demelius_results")
    summaries = {
        (row.dataset, row.selected_by, row.metric, row.model): Summary(row.mean, row.std, FOLDS)
        for row in records(results)
    }
    cells, verdicts = published.read("demelius_verdicts"), []
    for cell in records(cells):
        question = QUESTIONS[cell.question]
        candidate, reference, baseline = (
            summaries.get((cell.dataset, cell.selected_by, cell.metric, model))
            for model in (*question.models(cell.clipping), question.baseline)
        )
        if candidate and reference:
            verdicts.append(paper_verdict(cell.metric, candidate, reference, harm=question.harm, baseline=baseline))
        else:
            verdicts.append(NOT_APPLICABLE)
    return cells.assign(verdict=verdicts)


def beside_paper(findings: list[Findings]) -> list[Table]:
    """Our tuned accuracies, our other figures and our verdicts, each beside the paper's."""
    findings = [found for found in findings if _comparable(found.panel)]
    if not findings:
        return []
    printed, marks = published.read("demelius_results"), published_verdicts()
    tuned, figures, agreement = [], [], []
    for found in findings:
        panel, dataset = found.panel, found.panel.scope.dataset
        for row in records(printed[printed["dataset"] == dataset]):
            if setting := found.models.get((row.selected_by, row.model)):
                start = {"Dataset": panel.label, "Model": MODELS[row.model].title}
                difference = setting.mean(row.metric) - row.mean
                ours = spread(setting.mean(row.metric), setting.std(row.metric))
                both = {"Ours": ours, "Paper": spread(row.mean, row.std), "Difference": difference}
                figures.append(start | {"Selected by": heading(row.selected_by), "Metric": heading(row.metric)} | both)
                _, optimizer, clip = MODELS[row.model]
                if row.metric == "accuracy" and clip is None:
                    tuned.append(start | both | _tolerance(panel, optimizer, difference) | {"Runs": setting.runs})
        cells = found.verdicts.merge(marks[marks["dataset"] == dataset])
        for (number, question), part in cells[cells["verdict"] != NOT_APPLICABLE].groupby(["table", "question"]):
            other = part[
                part["paper"].str.removesuffix("_eliminated") != part["verdict"].str.removesuffix("_eliminated")
            ]
            where = [f"{metric_name(c.metric)} by {metric_name(c.selected_by)}: {c.paper}" for c in records(other)]
            start = {"Dataset": panel.label, "Table": str(number), "Question": QUESTIONS[str(question)].title}
            counts = {"Cells": len(part), "Agree": len(part) - len(other)}
            agreement.append(start | counts | {"Our answer where it differs": "; ".join(where)})
    captions = (
        "Test accuracy at epsilon 5. The tolerance allows for another seed and another winner among near-equal "
        "settings, and is meant for the paper's whole search with five folds.",
        "Every figure of tables 10 to 15 that this study has. The paper's tuned DPSGD accuracy gap on LSAC, 0.092, "
        "contradicts its own table 2 and may be a misprint.",
        "The paper's test on our runs, against the same test on the paper's printed means and deviations. Stars are "
        "ignored. Many cells are close calls, which another seed can turn.",
    )
    return [
        *Table.of("demelius_tuned_accuracy", "Tuned accuracy beside Demelius et al.", captions[0], tuned),
        *Table.of("demelius_figures", "All figures beside Demelius et al.", captions[1], figures),
        *Table.of("demelius_agreement", "Verdicts beside Demelius et al.", captions[2], agreement),
    ]


def _tolerance(panel: Panel, optimizer: str | None, difference: float) -> dict[str, Any]:
    tolerance = TOLERANCES.get(panel.scope.dataset)
    searched, _ = contenders(panel.private[optimizer] if optimizer else panel.baselines)
    return {
        "Tolerance": tolerance,
        "Within": tolerance and abs(difference) <= tolerance,
        "Settings compared": len(searched),
        "In the paper": SEARCHED[panel.scope.dataset] * (3 if optimizer else 1),
    }
