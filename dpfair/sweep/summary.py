"""What a command prints at its end. Every table fits 80 columns."""

import re
import shlex
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from rich.cells import cell_len, chop_cells

from dpfair.sweep.progress import count, printable, say
from dpfair.sweep.store import FAILED, Store
from dpfair.sweep.study import Study, identifying

WIDTH = 80
_MOST_ROWS = 24
_MOST_NOTICES = 8
_PANELS = (
    {"accuracy": "accuracy", "auc_roc": "AUC-ROC", "acceptance_rate": "acceptance rate"},
    {
        "true_positive_rate": "true positive rate",
        "false_positive_rate": "false positive rate",
        "precision": "precision",
    },
)
_GAPS = {
    "accuracy": "accuracy",
    "auc_roc": "AUC-ROC",
    "auc_pr": "AUC-PR",
    "acceptance_rate": "acceptance rate",
    "equalized_odds": "equalized odds",
    "equal_opportunity": "equal opportunity",
    "precision": "precision",
}
_METHOD = ["optimizer", "fairness", "privacy.epsilon"]


def show_study(study: Study, twin: pd.DataFrame | None = None, comparison: str = "") -> None:
    """`twin` has the groups of the one private setting without privacy; `comparison` is a command that would."""
    results = study.results[study.results["status"] == "ok"]
    if len(results) and len(study.results.drop_duplicates(identifying(results))) == 1:
        _show_setting(results, study.groups, twin)
    elif len(results):
        datasets = list(_by(results, [name for name in results.columns if name.partition(".")[0] == "dataset"]))
        for own in datasets[:6]:
            _show_sweep(own, study.groups, results)
        if len(datasets) > 6:
            say(f"\nThe other {len(datasets) - 6:,} datasets are in results.csv.")
    if comparison and len(results):
        say(f"\nTo see what privacy cost each group, run:\n  {comparison}")
    say("")
    notices = list(study.notices)
    if diverged := int(((study.results["status"] == "diverged") & (study.results["split"] == "test")).sum()):
        notices.append(f"{count(diverged, 'run')} diverged, with no metrics. A lower optimizer.lr usually helps.")
    if "unaccounted" in results:
        notices += [f"Outside epsilon: {what}." for what in results["unaccounted"].dropna().unique()]
    show_notices(notices)
    if len(results):
        _paragraph("These metrics are exact, so not private. To share a model, use dpfair.release.")
    tables, report = study.folder / "results.csv", study.folder / "report.html"
    is_fresh = report.exists() and report.stat().st_mtime >= tables.stat().st_mtime
    say(f"In {study.folder}: results.csv, groups.csv{', report.html' * is_fresh}")
    show_missing(study)


def show_notices(notices: Sequence[str]) -> None:
    kinds: dict[str, str] = {}
    for notice in notices:  # seeds and folds repeat a notice with slightly different figures
        kinds.setdefault(re.sub(r"about \d\.\d+", "", notice), notice)
    shown = list(kinds.values())[:_MOST_NOTICES]
    for notice in shown:
        _paragraph(f"Note: {notice}")
    if len(notices) > len(shown):
        say(f"Note: {len(notices) - len(shown):,} more in dpfair.load(folder).notices.")


def show_missing(study: Study) -> None:
    """Name each failure and where its traceback is, and what has not run."""
    if not len(study.missing):
        return
    failed = study.missing[study.missing["status"] == FAILED]
    waiting = study.missing[study.missing["status"] != FAILED]
    say(f"\n{count(study.finished, 'run')} finished, {len(failed):,} failed, {len(waiting):,} not run.")
    everything = pd.concat([study.results, study.missing]) if len(study.results) else study.missing
    varying = _varying(everything, [*identifying(everything), "seed", "fold"])
    for _, row in failed.head(_MOST_ROWS).iterrows():
        say(f"  failed: {_overrides(row, varying) or 'the run'}\n{textwrap.indent(str(row['error'])[:600], '    ')}")
        if (path := Store(study.folder).traceback_path(row["key"])).exists():
            say(f"    traceback: {path}")
    if len(failed) > _MOST_ROWS:
        say(f"  and {len(failed) - _MOST_ROWS:,} more, whose tracebacks are in {study.folder / 'failures'}")
    for own in list(_by(waiting, ["dataset", "optimizer"]))[:_MOST_ROWS]:
        say(f"  missing: {count(len(own), 'run')} of {_overrides(own.iloc[0], ['dataset', 'optimizer'])}")
    if len(waiting) and (study.folder / "slurm").is_dir():
        say(f"  If their jobs have ended, the logs in {study.folder / 'slurm'} say why.")
    say("To train only those, repeat:" + "".join(f"\n  {command}" for command in study.commands))


def _show_setting(results: pd.DataFrame, groups: pd.DataFrame, twin: pd.DataFrame | None) -> None:
    test = results[results["split"] == "test"]
    first = test.iloc[0]
    table = _per_group(groups)
    names = [name for name in ("dataset", "model", "optimizer", "fairness") if first[name] != "none"]
    say("")
    _paragraph(_overrides(first, names))
    if pd.notna(first["epsilon_spent"]):
        _paragraph(
            f"Epsilon spent: {test['epsilon_spent'].max():.3f} at delta {first['privacy.delta']:g} "
            f"(noise {first['noise_multiplier']:.3g}, {first['steps']:,.0f} steps, {first['accountant']} accountant)"
        )
    else:
        say("Not private: this optimizer has no epsilon.")
    positive = list(groups["positive"].dropna()) if "positive" in groups else []
    _paragraph(
        f"Test split, {f'mean of {len(test):,} runs, ' * (len(test) > 1)}with 95% intervals."
        + (f" Positive class: {positive[0]}" if positive else "")
    )
    own = [name for name in table.columns if f"{name}_difference" in test and name not in _GAPS]  # a user's metrics
    for panel in [*_PANELS, *({name: name} for name in own)]:
        if shown := [name for name in panel if name in table and table[name].notna().any()]:
            rows = [
                [label, f"{row['rows']:,.0f}", *(_interval(row, name) for name in shown)]
                for label, row in table.iterrows()
            ]
            _table(["group", "rows", *(panel[name] for name in shown)], rows)
    gaps = [[_GAPS.get(name, name), _number(test[f"{name}_difference"].mean())] for name in (*_GAPS, *own)]
    _table(["gap between groups", "largest - smallest"], gaps)
    for reason in test["undefined"].dropna().unique()[:3] if "undefined" in test else ():
        _paragraph(f"Undefined (-): {reason}")
    if "bound_met" in test and len(met := test["bound_met"].dropna()):
        say(f"The fairness bound holds on the test split in {int(met.sum())} of {count(len(met), 'run')}.")
    if (overall := table.loc["overall"])["acceptance_rate"] in (0, 1) or overall["auc_roc_low"] <= 0.5:
        _paragraph(
            "Note: This model gives everyone one prediction, or ranks them no better than chance, so small gaps do not "
            "make it fair. More rows, more steps or a larger privacy.epsilon may help."
        )
    if twin is not None:
        _show_cost(twin, groups, "against optimizer=sgd")


def _show_sweep(results: pd.DataFrame, groups: pd.DataFrame, whole: pd.DataFrame) -> None:
    """One dataset's best setting of each method. The test split has no say in which that is."""
    columns = identifying(results)
    about = ["dataset", *_varying(whole, [name for name in columns if name.startswith("dataset.")])]
    say("")
    _paragraph(f"{_overrides(results.iloc[0], about)}: each method's best setting by validation accuracy")
    rows, best = [], []
    for method in _by(results, _METHOD):
        setting = method.groupby(columns, dropna=False, sort=False).ngroup()
        scores = method["accuracy"].where(method["split"] == "validation").groupby(setting).mean()
        runs = setting.value_counts()
        scores = scores[runs == runs.max()].fillna(0)  # a mean over fewer folds is not comparable
        test = method[(setting == scores.idxmax()) & (method["split"] == "test")]
        first = test.iloc[0]
        label = " + ".join(name for name in first[["optimizer", "fairness"]] if name != "none")
        figures = [test[name].mean() for name in ("accuracy", "accuracy_difference", "acceptance_rate_difference")]
        epsilon = "-" if pd.isna(spent := test["epsilon_spent"].max()) else f"{spent:.3g}"
        rows.append([label, epsilon, f"{len(runs):,}", *map(_number, [scores.max(), *figures])])
        best.append((scores.max(), label, first, _varying(method, columns)))
    _table(["method", "epsilon", "settings", "validation", "test", "acc. gap", "accept. gap"], rows)
    for _, label, first, varying in best[:8]:
        if varying:
            _paragraph(f"best {label}{_at_epsilon(first)}: {_overrides(first, varying)}", hang="    ")
    private = [item for item in best if pd.notna(item[2]["privacy.epsilon"])]
    for _, label, first, _ in private[:4] if len(groups) else ():
        plain = [
            item for item in best if pd.isna(item[2]["privacy.epsilon"]) and item[2]["fairness"] == first["fairness"]
        ]
        if plain:
            _, other, baseline, _ = max(plain, key=lambda item: item[0])
            against = f"{label}{_at_epsilon(first)} against {other}"
            _show_cost(_rows_of(groups, baseline), _rows_of(groups, first), against)


def _at_epsilon(setting: pd.Series) -> str:
    return "" if pd.isna(epsilon := setting["privacy.epsilon"]) else f" at epsilon {epsilon:g}"


def _show_cost(without_privacy: pd.DataFrame, with_privacy: pd.DataFrame, against: str) -> None:
    # A class's accuracy is that of telling it from the rest, over everyone, so it is no group's.
    plain, private = (_per_group(groups[groups["kind"] != "class"]) for groups in (without_privacy, with_privacy))
    say("")
    _paragraph(f"What privacy cost each group in test accuracy ({against})")
    rows = []
    for label, row in private.iterrows():
        without = plain["accuracy"].get(label)
        change = None if without is None else round(row["accuracy"] - without, 3) + 0.0
        rows.append([label, f"{row['rows']:,.0f}", _number(without), _number(row["accuracy"]), _number(change, "+")])
    _table(["group", "rows", "without privacy", "with privacy", "change"], rows)


def _per_group(groups: pd.DataFrame) -> pd.DataFrame:
    """Each group's mean over runs on the test split, under its label."""
    test = groups[groups["split"] == "test"]
    table = test.groupby(["kind", "group"], dropna=False, sort=False).mean(numeric_only=True)
    names = {"overall": "overall", "none": "(no group)"}
    labels = [names.get(kind) or (f"class {name}" if kind == "class" else str(name)) for kind, name in table.index]
    taken = [
        label + " (group)" * (labels.count(label) > 1 and kind == "group")
        for label, (kind, _) in zip(labels, table.index, strict=True)
    ]
    return table.set_axis(taken)


def _rows_of(frame: pd.DataFrame, setting: pd.Series) -> pd.DataFrame:
    for name in identifying(frame):
        frame = frame[frame[name].isna() if pd.isna(setting[name]) else frame[name] == setting[name]]
    return frame


def _by(frame: pd.DataFrame, columns: list[str]) -> Iterable[pd.DataFrame]:
    return (part for _, part in frame.groupby(columns, dropna=False, sort=False)) if len(frame) else ()


def _varying(frame: pd.DataFrame, columns: list[str]) -> list[str]:
    return [name for name in columns if frame[name].nunique() > 1]


def _overrides(row: pd.Series, columns: Iterable[str]) -> str:
    values = {name: row[name] for name in columns if pd.notna(row[name])}
    return shlex.join(
        f"{name}={f'{value:.12g}' if isinstance(value, float) else value}" for name, value in values.items()
    )


def _number(value: Any, sign: str = "") -> str:
    return "-" if pd.isna(value) else f"{value:{sign}.3f}"


def _interval(row: pd.Series, name: str) -> str:
    if pd.isna(row[name]) or pd.isna(row.get(f"{name}_low")):
        return _number(row[name])
    low, high = (f"{row[f'{name}_{end}']:.3f}".removeprefix("0")[:4] for end in ("low", "high"))
    return f"{row[name]:.3f} ({low}-{high})"


def _paragraph(text: str, hang: str = "") -> None:
    say(textwrap.fill(text, WIDTH, subsequent_indent=hang, break_on_hyphens=False, break_long_words=False))


def _table(header: list[str], rows: list[list[Any]]) -> None:
    """Numbers are set to the right, and a long label goes on over several lines."""
    lines = [[printable(str(cell)).replace("\n", " ") for cell in line] for line in (header, *rows[:_MOST_ROWS])]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    room = max(min(widths[0], WIDTH - sum(widths[1:]) - 2 * len(widths[1:])), 8)
    say("")
    for label, *cells in lines:
        first, *rest = [piece for line in textwrap.wrap(label, room) for piece in chop_cells(line, room)] or [""]
        numbers = "".join(f"  {cell:>{width}}" for cell, width in zip(cells, widths[1:], strict=True))
        say("\n".join([first + " " * (room - cell_len(first)) + numbers, *rest]))
    if len(rows) > _MOST_ROWS:
        say(f"and {len(rows) - _MOST_ROWS:,} more, which are in the CSV files")
