"""The tables and the figure of each docs page that reports a shipped study."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import dpfair
from dpfair import baselines
from dpfair.analysis import Analysis, best_for
from dpfair.analysis.chart import Chart
from dpfair.analysis.demelius import FOLDS, SEARCHED
from dpfair.analysis.selection import DPSGD, Panel, ranked

Tables = dict[str, pd.DataFrame]
NEAR_EQUAL = 0.01  # in validation accuracy
# By epsilon: the best published method, and its (parity gap, accuracy) points.
PUBLISHED = {
    0.1: ("DPF-NN", [(0.0475, 0.8298)]),
    1: ("RaCO-DP", [(0.004, 0.8279), (0.030, 0.8309), (0.065, 0.8383), (0.118, 0.8449), (0.175, 0.8493)]),
}
# Epsilon, the largest parity gap, whether the group may be needed, and the accuracy aimed at.
TARGETS = ((0.1, 0.05, None, 0.830), (1, 0.03, None, 0.838), (1, 0.01, None, 0.833), (1, 0.03, False, 0.832))


def analysis_of(folder: Path) -> Analysis:
    study = dpfair.load(folder)
    return Analysis(study.results, study.groups)


def demelius(analysis: Analysis) -> Tables:
    tuned = analysis.table("demelius_tuned_accuracy").frame
    ran = pd.DataFrame(
        {"Dataset": scope.label, "Settings": len(scope.settings), "In the paper": (1 + 3 + 3) * SEARCHED[scope.dataset]}
        | {"Folds": len(scope.replicates)}
        for scope in analysis.scopes
    )
    whole = ran.loc[(ran["Settings"] == ran["In the paper"]) & (ran["Folds"] == FOLDS), "Dataset"].tolist()
    tuned["Within"] = tuned["Within"].where(tuned["Dataset"].isin(whole), "part of the search")
    figures = analysis.table("demelius_figures").frame
    figures = figures[figures["Dataset"].isin(whole) & (figures["Selected by"] == "Accuracy")]
    cells = analysis.table("demelius_agreement").frame
    agreement = cells[cells["Dataset"].isin(whole)].groupby(["Dataset", "Question"], sort=False)[["Agree", "Cells"]]
    return {
        "ran": ran,
        "tuned": tuned[["Dataset", "Model", "Ours", "Paper", "Difference", "Tolerance", "Within"]],
        "figures": _ours_and_theirs(figures),
        "agreement": agreement.sum().reset_index(),
        "untuned": pd.DataFrame(_untuned_range(panel) for panel in analysis.panels if panel.scope.label in whole),
        "answers": pd.DataFrame(
            {"Dataset": dataset}
            | {each.question: each.findings[0].headline for each in analysis.answers[dataset] if "Did" in each.question}
            for dataset in whole
        ),
    }


def _means(spreads: pd.Series) -> pd.Series:
    return spreads.str.partition(" ±")[0]


def _ours_and_theirs(figures: pd.DataFrame) -> pd.DataFrame:
    figures = figures[~figures["Model"].str.contains("worst clip|Untuned Global")]
    both = figures.assign(both=_means(figures["Ours"]) + " / " + _means(figures["Paper"]))
    return both.pivot_table("both", ["Dataset", "Model"], "Metric", aggfunc="first", sort=False).reset_index()


def _untuned_range(panel: Panel) -> dict[str, object]:
    order = ranked(panel.baselines)
    floor = order[0].mean("accuracy", "validation") - NEAR_EQUAL
    near = [setting for setting in order if setting.mean("accuracy", "validation") >= floor]
    row: dict[str, object] = {"Dataset": panel.label, "SGD settings": len(near)}
    for clip in panel.clips:
        private = panel.by_recipe(DPSGD, clip)
        scores = [private[panel.recipe(setting)].mean("accuracy") for setting in near]
        row[f"DPSGD's accuracy at them, {clip} clip"] = f"{min(scores):.3f} to {max(scores):.3f}"
    return row


def pannekoek(analysis: Analysis) -> Tables:
    means = analysis.table("pannekoek_table_1").frame.dropna(subset="Our runs").drop(columns="Our runs")
    budgets = analysis.table("pannekoek_budgets").frame
    fits = analysis.table("pannekoek_regressions").frame
    return {
        "means": means,
        "accuracy_tests": analysis.table("pannekoek_table_2").frame,
        "risk_tests": analysis.table("pannekoek_table_3").frame,
        "budgets": budgets[budgets["Delta"] == "1e-05"].drop(columns=["Delta", "Runs"]),
        "regressions": fits.drop(columns=["Test", "Budget matters"]),
        "baselines": baselines.beside_published(baselines.measure()),
    }


def frontier(analysis: Analysis) -> Tables:
    effects = analysis.table("mitigations").frame
    effects = effects.assign(Method=effects["Method"].str.removeprefix("DPSGD + ").str.removesuffix(" (parity)"))
    effects["Bound"] = effects["Bound"].fillna("")
    effects["Result"] = _means(effects["Accuracy"]) + " at " + _means(effects["Gap"])
    effects.loc[effects["Within the bound"].eq(False), "Result"] += " (missed)"
    tuned = analysis.table("tuned").frame
    tuned = tuned.assign(Result=_means(tuned["Accuracy"]) + " at " + _means(tuned["Parity gap"]))
    return {
        "targets": pd.DataFrame(_target(analysis, *target) for target in TARGETS),
        "mitigations": _by_budget(effects, ["Method", "Bound", "Needs the group"]),
        "optimizers": _by_budget(tuned, ["Method"]),
    }


def _by_budget(table: pd.DataFrame, rows: list[str]) -> pd.DataFrame:
    wide = table.pivot_table("Result", rows, "Budget", aggfunc="first", sort=False)
    return wide.rename(columns=lambda budget: budget.partition(",")[0].capitalize()).reset_index()


def _target(analysis: Analysis, epsilon: float, gap: float, needs_group: bool | None, aim: float) -> dict[str, object]:
    best = best_for(analysis.results, epsilon, gap, "parity", needs_group)
    name, points = PUBLISHED[epsilon]
    their_gap, their_accuracy = max(point for point in points if point[0] <= gap)
    return {
        "Epsilon": f"{epsilon:g}",
        "Gap wanted": f"{gap:g}" + (", no group needed to predict" if needs_group is False else ""),
        "Chosen on validation": "none qualifies" if best is None else best["method"].removesuffix(" (parity)"),
        "Ours": "" if best is None else f"{best['accuracy']:.2%} at {best['gap']:.4f}",
        "Best published": f"{name}: {their_accuracy:.2%} at {their_gap:g}",
        "Aim": f"{aim:.1%}",
        "Reached": best is not None and bool(best["accuracy"] >= aim and best["gap"] <= gap),
    }


def frontier_beside_published(analysis: Analysis) -> Chart:
    """DPSGD and its three most accurate mitigations, each with its better recipe, where there are published points."""
    results = analysis.results
    private = (results["optimizer"] == DPSGD) & results["privacy.epsilon"].isin(PUBLISHED)
    results = results[(private | (results["optimizer"] == "sgd")) & (results["fairness"] != "reject_option")]
    validation = results["accuracy"].where(results["split"] == "validation")
    method = [results[key].fillna(0) for key in ("privacy.epsilon", "fairness", "fairness.bound")]
    score = validation.groupby([*method, results["model"]]).transform("mean")
    chart = Analysis(results[score == score.groupby(method).transform("max")]).figure("frontier_parity")

    def draw(figure: Figure) -> None:
        chart.draw(figure)
        for ax, (name, points) in zip(figure.axes, PUBLISHED.values(), strict=True):
            stars = ax.plot(*zip(*points, strict=True), color="black", marker="*", markersize=9, linestyle="none")
            ax.legend(stars, [f"{name}, as published"], loc="lower right")

    return replace(chart, draw=draw)


PAGES: dict[str, tuple[Callable[[Analysis], Tables], Callable[[Analysis], Chart]]] = {
    "demelius": (demelius, lambda analysis: analysis.figure("figure_03")),
    "pannekoek": (pannekoek, lambda analysis: analysis.figure("pannekoek_epsilon")),
    "frontier": (frontier, frontier_beside_published),
}
