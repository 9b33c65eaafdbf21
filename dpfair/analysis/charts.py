"""The figures that any sweep gets: groups, the frontier, hyperparameters and the budget."""

from functools import partial

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from dpfair.analysis.chart import WIDTH, Chart, Look, facets, label, legend, looks
from dpfair.analysis.frontier import accounted, aim, aimed_gaps, pareto
from dpfair.analysis.names import PARITY, heading, is_gap, metric_name, optimizer_name
from dpfair.analysis.overview import group_means
from dpfair.analysis.pannekoek import HEADLINE, PRIVATE, Pannekoek
from dpfair.analysis.selection import Panel, champions_of, contenders, grouped
from dpfair.analysis.settings import Budget, Scope, Setting, budget_name, varying_keys
from dpfair.analysis.table import Table

_MOST_GROUPS = 12
_MOST_SERIES = 8
_NOT_PRIVATE = "Not private"


def _series_name(setting: Setting) -> str:
    return setting.method + (f", epsilon {setting.budget.epsilon:g}" if setting.budget else ", not private")


def group_chart(scope: Scope, panels: list[Panel]) -> list[Chart]:
    strictest = [panel for panel in panels if not panel.budget or panel.budget.delta == scope.budgets[0].delta]
    settings = champions_of(strictest)
    if len(settings) > _MOST_SERIES:
        main = {panel.main for panel in strictest}
        settings = [setting for setting in settings if not setting.budget or setting.optimizer in main]
    series = {}
    for setting in settings[:_MOST_SERIES]:
        means = group_means(setting)
        if "group" in means.index.get_level_values(0):
            series[_series_name(setting)] = means.loc[["group"]].droplevel(0)
    if not series:
        return []
    sizes = next(iter(series.values()))["rows"]
    names = sorted(sizes.nlargest(_MOST_GROUPS).index)
    caption = (
        "Test means of an optimizer's best setting. A bar is the 95% interval that the group's size leaves one run."
    )
    if len(sizes) > _MOST_GROUPS or len(series) < len(champions_of(strictest)):
        caption += (
            f" At most {_MOST_GROUPS} groups, the largest, and {_MOST_SERIES} models are drawn: the tables have all."
        )
    return [
        Chart(f"groups_{scope.label}", f"Each group on {scope.label}", caption, partial(_draw_groups, series, names))
    ]


def _draw_groups(series: dict[str, pd.DataFrame], groups: list[str], figure: Figure) -> None:
    first = next(iter(series.values()))
    has_rates = "acceptance_rate" in first and first["acceptance_rate"].notna().any()
    rates = ["true_positive_rate", "acceptance_rate"] if has_rates else []
    height = 1.5 + len(groups) * (0.25 + 0.13 * len(series))
    axes = facets(figure, 1 + len(rates), 3, WIDTH / 3 if rates else 7.5, height, sharey=True)
    style = {name: look._replace(linestyle="none") for name, look in looks(series).items()}
    for ax, metric in zip(axes, ["accuracy", *rates], strict=True):
        for position, (name, means) in enumerate(series.items()):
            columns = [metric, f"{metric}_low", f"{metric}_high"]
            mean, low, high = means.reindex(index=groups, columns=columns).to_numpy(float).T
            y = np.arange(len(groups)) + 0.7 * ((position + 0.5) / len(series) - 0.5)
            ax.hlines(y, low, high, color=style[name].color, linewidth=1.2)
            sns.scatterplot(x=mean, y=y, color=style[name].color, marker=style[name].marker, s=45, zorder=3, ax=ax)
        ax.set_yticks(range(len(groups)), [label(group, 28) for group in groups])
        ax.set(xlabel=heading(metric), ylim=(len(groups) - 0.5, -0.5))
        ax.xaxis.set_major_locator(MaxNLocator(4))
        ax.grid(False, axis="y")
        for boundary in range(1, len(groups)):
            ax.axhline(boundary - 0.5, color="0.8", linewidth=0.8)
    legend(figure, style, columns=3)


def frontier_charts(scope: Scope) -> list[Chart]:
    if all(sum(setting.runs > 0 for setting in scope.at(budget)) < 2 for budget in scope.budgets_or_none):
        return []
    metrics = aimed_gaps(scope)
    if all(setting.fairness == "none" for setting in scope.settings):
        metrics = [metric for metric in ("accuracy_difference", PARITY) if scope.has(metric)]
    caption = (
        "Test means: up and to the left is better. A line joins a method's best settings, those that no other beats on "
        "both validation accuracy and validation gap. Faint marks are its other settings. A mitigation's line covers "
        "every optimizer that it ran with."
    )
    return [
        Chart(
            f"frontier_{metric_name(metric)}_{scope.label}",
            f"Accuracy against the {metric_name(metric)} on {scope.label}",
            caption,
            partial(_draw_frontier, scope, metric),
        )
        for metric in metrics
    ]


def _frontier_series(scope: Scope, metric: str) -> dict[Budget | None, dict[str, list[Setting]]]:
    """Each budget's settings by method. Beside a budget, all that is not private is one series."""

    def candidates(budget: Budget | None) -> list[Setting]:
        return [s for s in accounted(scope.at(budget)) if aim(s) in (None, metric) and np.isfinite(s.mean(metric))]

    def name(setting: Setting) -> str:
        return setting.mitigation.capitalize() or optimizer_name(setting.optimizer)

    reference = {_NOT_PRIVATE: pool} if scope.budgets and (pool := candidates(None)) else {}
    return {budget: grouped(candidates(budget), name) | reference for budget in scope.budgets_or_none}


def _draw_frontier(scope: Scope, metric: str, figure: Figure) -> None:
    budgets, pools = scope.budgets_or_none, _frontier_series(scope, metric)
    # Mitigations draw the long lines, so they get the first and clearest looks.
    series = sorted((item for pool in pools.values() for item in pool.items()), key=lambda i: not i[1][0].mitigation)
    style = looks(name for name, _ in series if name != _NOT_PRIVATE)
    style |= {name: Look("0.45", "d", "-") for name, _ in series if name == _NOT_PRIVATE}
    alone = len(budgets) == 1
    axes = facets(figure, len(budgets), 2, 8 if alone else WIDTH / 2, 4.4 if alone else 3.7, sharex=True, sharey=True)
    figure.set_figheight(figure.get_figheight() + 0.2 * (len(style) // 4))
    for ax, (budget, pool) in zip(axes, pools.items(), strict=True):
        for name, settings in pool.items():
            look = style[name]
            x, y = ([setting.mean(column) for setting in settings] for column in (metric, "accuracy"))
            ax.plot(x, y, color=look.color, marker=look.marker, linestyle="none", markersize=3.5, alpha=0.25, mew=0)
            if front := sorted(pareto(settings, metric), key=lambda setting: setting.mean(metric)):
                x, y = ([setting.mean(column) for setting in front] for column in (metric, "accuracy"))
                sns.lineplot(x=x, y=y, estimator=None, sort=False, markersize=6.5, zorder=3, ax=ax, **look._asdict())
        ax.set(title=budget_name(budget), xlabel=heading(metric), ylabel="Accuracy")
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        ax.tick_params(labelbottom=True)
    legend(figure, style, columns=4 if max(map(len, style), default=0) < 26 else 3)


def sensitivity(panel: Panel) -> pd.DataFrame:
    """For each optimizer and hyperparameter, the range of the validation means at its values."""
    metrics = [name for name in panel.scope.metrics if (name == "accuracy" or is_gap(name)) and panel.scope.has(name)]
    rows = {}
    for pool in (panel.baselines, *panel.private.values()):
        settings, _ = contenders(pool)
        means = pd.DataFrame([[s.mean(name, "validation") for name in metrics] for s in settings], columns=metrics)
        for key in varying_keys([setting.config for setting in settings]):
            levels = means.groupby(np.array([setting.config.get(key, "") for setting in settings])).mean()
            rows[optimizer_name(settings[0].optimizer), key] = (levels.max() - levels.min()).where(levels.count() > 1)
    return pd.DataFrame(rows).T


def sensitivity_parts(panel: Panel) -> tuple[list[Chart], list[Table]]:
    effects = sensitivity(panel)
    if effects.empty:
        return [], []
    name, title = f"hyperparameters_{panel.label}", f"How much each hyperparameter matters on {panel.label}"
    caption = (
        "The largest less the smallest validation mean among a hyperparameter's values, averaged over all other "
        "settings. Outside a full grid, hyperparameters that changed together share their effect."
    )
    frame = effects.rename(columns=heading).rename_axis(["Method", "Hyperparameter"]).reset_index()
    return [Chart(name, title, caption, partial(_draw_sensitivity, effects))], [Table(name, title, caption, frame)]


def _draw_sensitivity(effects: pd.DataFrame, figure: Figure) -> None:
    figure.set_size_inches(WIDTH, 1.1 + 0.3 * len(effects))
    ax = figure.add_subplot()
    columns = [label(heading(metric), 11) for metric in effects.columns]
    rows = [label(f"{method}: {key}", 60) for method, key in effects.index]
    options = {"annot": True, "fmt": ".3f", "cmap": "Blues", "vmin": 0, "linewidths": 0.5, "cbar": False}
    sns.heatmap(effects.to_numpy(float), xticklabels=columns, yticklabels=rows, ax=ax, **options)
    methods = effects.index.get_level_values(0)
    for boundary in (np.flatnonzero(methods[1:] != methods[:-1]) + 1).tolist():
        ax.axhline(boundary, color="black", linewidth=1.2)
    ax.tick_params(labeltop=True, labelbottom=False, rotation=0)
    ax.grid(False)


_BUDGET_CAPTION = "Test means ± one deviation. Level lines are not private."


def epsilon_chart(scope: Scope, panels: list[Panel]) -> list[Chart]:
    champions = champions_of(panels)
    if len({setting.budget.epsilon for setting in champions if setting.budget}) < 2:
        return []
    several = len({budget.delta for budget in scope.budgets}) > 1

    def name(setting: Setting) -> str:
        parts = [setting.method, *([f"bound {bound}"] if (bound := setting.config.get("fairness.bound")) else [])]
        return ", ".join(parts + ([f"delta {setting.budget.delta:g}"] if several and setting.budget else []))

    metrics = [metric for metric in ("accuracy", "accuracy_difference", PARITY) if scope.has(metric)]
    caption = f"Each optimizer at its best setting for each budget. {_BUDGET_CAPTION}"
    draw = partial(_draw_budgets, grouped(champions, name), metrics, {})
    return [Chart(f"epsilon_{scope.label}", f"Accuracy and gaps against epsilon on {scope.label}", caption, draw)]


def pannekoek_chart(study: Pannekoek) -> list[Chart]:
    if study.budget is None or not any(study.cells.values()):
        return []
    lines = {
        name: [setting for budget, setting in cells.items() if not budget or budget.delta == study.budget.delta]
        for name, cells in study.cells.items()
    }
    metrics = ["accuracy", PARITY]
    marks = {
        (name, metric): row.mean for metric in metrics for name, row in study.theirs(metric).items() if name in PRIVATE
    }
    caption = f"At delta {study.budget.delta:g}. {_BUDGET_CAPTION}"
    caption += " The paper reports nearly the same figures at every epsilon." if marks else ""
    title = f"Pannekoek and Spigler: accuracy and gap against epsilon ({study.scope.label})"
    lines = {name: settings for name, settings in lines.items() if settings}
    return [Chart("pannekoek_epsilon", title, caption, partial(_draw_budgets, lines, metrics, marks))]


def _draw_budgets(
    lines: dict[str, list[Setting]], metrics: list[str], marks: dict[tuple[str, str], float], figure: Figure
) -> None:
    style = looks(lines)
    epsilons = sorted({s.budget.epsilon for settings in lines.values() for s in settings if s.budget})
    for ax, metric in zip(facets(figure, len(metrics), 3, WIDTH / len(metrics), 4.2), metrics, strict=True):
        for name, settings in lines.items():
            look = style[name]
            mean, std = np.array([(setting.mean(metric), setting.std(metric)) for setting in settings]).T
            if x := [setting.budget.epsilon for setting in settings if setting.budget]:
                ax.errorbar(x, mean, np.nan_to_num(std), fmt="none", ecolor=look.color, capsize=3)
                sns.lineplot(x=x, y=mean, estimator=None, markersize=7, ax=ax, **look._asdict())
            elif np.isfinite(mean[0]):
                style[name] = look._replace(marker="")
                ax.axhline(mean[0], color=look.color, linestyle=look.linestyle)
                margin = np.nan_to_num(std[0])
                ax.axhspan(mean[0] - margin, mean[0] + margin, color=look.color, alpha=0.1, linewidth=0)
            if (name, metric) in marks:
                star = style[f"{name}, published"] = Look(look.color, "*" if name == PRIVATE[0] else "X", "none")
                ax.plot(HEADLINE.epsilon, marks[name, metric], markersize=10, zorder=4, **star._asdict())
        ax.set(xscale="log", xlabel="Epsilon (smaller is more private)", ylabel=heading(metric))
        ax.set_xticks(epsilons, [f"{epsilon:g}" for epsilon in epsilons])
        ax.xaxis.set_minor_locator(NullLocator())
    legend(figure, style, columns=3)
