"""The figures of Demelius et al., numbered as in their paper."""

from functools import partial
from math import ceil

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dpfair.analysis.chart import WIDTH, Chart, facets, label, legend, looks
from dpfair.analysis.comparisons import improvement, summary
from dpfair.analysis.names import heading, optimizer_name
from dpfair.analysis.selection import CLIPS, DPSGD, GLOBAL_ADAPT, Panel, ranked
from dpfair.analysis.settings import Setting

_NUMBERS = {"adult": 1, "lsac": 2, "compas": 3, "acs_employment": 4, "celeba": 5, "mnist": 6}
_WORST_CLIP_OFFSET = 8
_SHOWN = ("accuracy", "accuracy_difference")
_TOP_SHARE = 0.05
_SIMILAR = "by the paper's Welch tests, where similar means only that neither test was significant"
Pairs = list[tuple[Setting, Setting]]


def outcome_counts(pairs: Pairs) -> pd.DataFrame:
    """How often the first of a pair is more or less accurate, and fairer or not, than the second."""
    counts = np.zeros((3, 3), dtype=int)
    for candidate, reference in pairs:
        summaries = [(metric, summary(candidate, metric), summary(reference, metric)) for metric in _SHOWN]
        if not any(np.isnan(new.std + old.std) for _, new, old in summaries):
            accuracy, gap = (improvement(*arguments) for arguments in summaries)
            counts[1 - accuracy, 1 + gap] += 1
    return pd.DataFrame(counts, index=["better", "similar", "worse"], columns=["unfairer", "similar", "fairer"])


def _heatmap(ax: Axes, counts: pd.DataFrame, title: str) -> None:
    shares = counts / counts.to_numpy().sum()
    text = shares.map("{:.0%}".format) + counts.map("\n({})".format)
    sns.heatmap(shares, annot=text, fmt="", cmap="Blues", vmin=0, vmax=1, cbar=False, linewidths=1, square=True, ax=ax)
    ax.set(title=title, xlabel=heading(_SHOWN[1]), ylabel=heading(_SHOWN[0]))


def _series(panel: Panel, clip: str) -> dict[str, list[Setting | None]]:
    """Three lists of settings, best first. The last follows the first, and has None where it lacks a match."""
    private = panel.by_recipe(panel.main or DPSGD, clip)
    baselines, name = ranked(panel.baselines), optimizer_name(panel.main or DPSGD)
    return {
        "Not private": [*baselines],
        f"{name}, ranked by its own accuracy": [*ranked(private.values())],
        f"{name} at the non-private settings": [private.get(panel.recipe(setting)) for setting in baselines],
    }


def _draw_settings(series: dict[str, list[Setting | None]], figure: Figure) -> None:
    baselines, _, matched = series.values()
    counts = outcome_counts([(new, old) for new, old in zip(matched, baselines, strict=True) if new and old])
    tested = counts.to_numpy().any()
    figure.set_size_inches(WIDTH, 5.2)
    grid = figure.add_gridspec(2, 2, width_ratios=(2.5, 1)) if tested else figure.add_gridspec(2, 1)
    style, longest = looks(series), max(map(len, series.values()))
    for row, metric in enumerate(_SHOWN):
        ax = figure.add_subplot(grid[row, 0])
        for name, settings in reversed(series.items()):
            if points := [(x, s.mean(metric), s.std(metric)) for x, s in enumerate(settings, start=1) if s]:
                x, mean, std = np.array(points).T
                line = {"markevery": ceil(longest / 12), "linewidth": 1.3, "markersize": 5, **style[name]._asdict()}
                sns.lineplot(x=x, y=mean, estimator=None, ax=ax, **line)
                ax.fill_between(x, mean - std, mean + std, color=style[name].color, alpha=0.15, linewidth=0)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set(ylabel=heading(metric), xlabel="Settings, best first by validation accuracy" if row else "")
        ax.set_title("" if row else "A. Every setting" if tested else "Every setting")
    if tested:
        _heatmap(figure.add_subplot(grid[:, 1]), counts, "B. Private against not private,\nat the same setting")
    legend(figure, {name: style[name] for name in series if any(series[name])})


def _draw_top(series: dict[str, list[Setting | None]], figure: Figure) -> None:
    figure.set_size_inches(9, 4.5)
    ax, style = figure.add_subplot(), {}
    # The two private series may share a setting, so the later one is drawn smaller.
    for (name, settings), look, size in zip(series.items(), looks(series).values(), (70, 90, 35), strict=True):
        if top := [setting for setting in settings[: max(2, round(_TOP_SHARE * len(settings)))] if setting]:
            x, y = ([setting.mean(metric) for setting in top] for metric in _SHOWN)
            x_error, y_error = ([setting.std(metric) for setting in top] for metric in _SHOWN)
            ax.errorbar(x, y, np.nan_to_num(y_error), np.nan_to_num(x_error), "none", ecolor=look.color, alpha=0.35)
            sns.scatterplot(x=x, y=y, color=look.color, marker=look.marker, s=size, zorder=3, ax=ax)
            style[name] = look._replace(linestyle="none")
    ax.set(xlabel=heading(_SHOWN[0]), ylabel=heading(_SHOWN[1]))
    legend(figure, style, columns=3)


def _draw_heatmaps(counts: dict[str, pd.DataFrame], figure: Figure) -> None:
    for ax, (name, table) in zip(facets(figure, len(counts), 3, 3.3, 3.2), counts.items(), strict=True):
        _heatmap(ax, table, label(name, 30))


def charts(panels: list[Panel]) -> list[Chart]:
    """Figures 1 to 15. Those for the worst clip need a choice of clips."""
    found = []
    for clip in CLIPS:
        offset = _WORST_CLIP_OFFSET * (clip == "worst")
        top, counts = [], {}
        for panel in (panel for panel in panels if panel.main and clip in panel.clips):
            series = _series(panel, clip)
            if max(map(len, series.values())) > 1 and panel.scope.has(_SHOWN[1]):
                found.append(_settings_chart(panel, clip, offset, series))
                top += [_top_chart(panel, series)] if clip == "best" else []
            plain, adaptive = panel.by_recipe(DPSGD, clip), panel.by_recipe(GLOBAL_ADAPT, clip)
            table = outcome_counts([(adaptive[recipe], plain[recipe]) for recipe in adaptive if recipe in plain])
            if table.to_numpy().sum() > 1:
                counts[panel.label] = table
        if counts:
            title = f"Figure {7 + offset}. Global-Adapt against DPSGD at the same setting, with the {clip} clip"
            caption = f"The share and number of settings with each outcome, {_SIMILAR}."
            found.append(Chart(f"figure_{7 + offset:02}_global_adapt", title, caption, partial(_draw_heatmaps, counts)))
        found += top
    return found


def _settings_chart(panel: Panel, clip: str, offset: int, series: dict[str, list[Setting | None]]) -> Chart:
    name, title = f"settings_{clip}_clip", f"Every setting on {panel.label}, with the {clip} clip"
    if number := _NUMBERS.get(panel.scope.dataset):
        name, title = f"figure_{number + offset:02}", f"Figure {number + offset}. {title}"
    caption = f"A: test means ± one deviation. B, given repeated runs: how often each outcome occurs, {_SIMILAR}."
    return Chart(f"{name}_{panel.label}", title, caption, partial(_draw_settings, series))


def _top_chart(panel: Panel, series: dict[str, list[Setting | None]]) -> Chart:
    title = f"Figure 8. The best settings on {panel.label}"
    caption = (
        "The best 5% of settings by validation accuracy, and at least two: test means ± one deviation. "
        "Settings of like accuracy can differ in their gap."
    )
    return Chart(f"figure_08_{panel.label}", title, caption, partial(_draw_top, series))
