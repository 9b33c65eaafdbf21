"""The report's opening: each question answered in plain words."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpfair.analysis.command import command
from dpfair.analysis.comparisons import NOT_APPLICABLE, UNDEFINED, judged_metrics
from dpfair.analysis.frontier import USUAL_GAPS, Pick, aimed_gaps
from dpfair.analysis.mitigations import Effect, Mitigations, Target
from dpfair.analysis.names import PARITY, count, is_gap, listing, metric_name, optimizer_name
from dpfair.analysis.pannekoek import is_pannekoek
from dpfair.analysis.questions import Findings
from dpfair.analysis.selection import DPSGD, GLOBAL_ADAPT, ranked
from dpfair.analysis.settings import Budget, Setting, budget_name
from dpfair.analysis.table import records

_FEW_RUNS = "With fewer than three runs of each, a test can show little or nothing: add folds=5, or seed=range(5)."
_MOST_EFFECTS = 4
_SEE_TABLE = "The table “What each mitigation won back” has the gap and accuracy of each."
_UNANSWERED = "This study cannot say."


@dataclass(frozen=True)
class Finding:
    headline: str
    details: tuple[str, ...] = ()
    command: str = ""
    condition: str = ""  # the budget that it holds for

    def __str__(self) -> str:
        return " ".join(filter(None, [self.condition and f"[{self.condition}]", self.headline, *self.details]))


@dataclass(frozen=True)
class Answer:
    question: str
    findings: tuple[Finding, ...]

    @property
    def answered(self) -> bool:
        return any(finding.headline != _UNANSWERED for finding in self.findings)


def _points(change: float) -> str:
    return f"{abs(change) * 100:.{2 if abs(change) < 0.01 else 1}f} points"


def _pairs(first: Setting, second: Setting) -> int:
    return int((first.ok & second.ok).sum())


def _scores(setting: Setting, gaps: tuple[str, ...] = ("accuracy_difference", PARITY)) -> str:
    defined = [metric for metric in gaps if np.isfinite(setting.mean(metric))]
    return listing(
        [f"accuracy {setting.mean('accuracy'):.1%}", *(f"{metric_name(m)} {setting.mean(m):.3f}" for m in defined)]
    )


def _moves(found: Findings, candidate: Setting, reference: Setting) -> list[str]:
    """What happened to accuracy, and to the gaps by verdict."""
    accuracy = found.change(candidate, reference, "accuracy").verdict
    change = f"accuracy went from {reference.mean('accuracy'):.2%} to {candidate.mean('accuracy'):.2%} ({accuracy})."
    by_verdict: dict[str, list[str]] = {}
    for metric in filter(is_gap, judged_metrics(candidate.scope)):
        verdict = found.change(candidate, reference, metric).verdict
        figures = f" ({reference.mean(metric):.3f} to {candidate.mean(metric):.3f})" * (verdict in ("better", "worse"))
        by_verdict.setdefault(verdict, []).append(metric_name(metric).removesuffix(" gap") + figures)
    openings = {
        "worse": "Wider gaps",
        "better": "Narrower gaps",
        "similar": "Similar gaps",
        UNDEFINED: "Undefined gaps",
    }
    gaps = [f"{text}: {listing(by_verdict[key], 8)}." for key, text in openings.items() if key in by_verdict]
    if "inconclusive" in by_verdict:
        alone = set(by_verdict) <= {"inconclusive", NOT_APPLICABLE}
        gaps.append("Every gap is inconclusive." if alone else "The other gaps are inconclusive.")
    return [change, *filter(None, [" ".join(gaps)])]


def _gap_summary(found: Findings, candidate: Setting, reference: Setting) -> str:
    """Empty if no gap clearly changed."""
    gaps = [found.change(candidate, reference, m).verdict for m in judged_metrics(candidate.scope) if is_gap(m)]
    moves = (("widened", gaps.count("worse")), ("narrowed", gaps.count("better")))
    return " and ".join(f"{count(number, 'gap')} {how}" for how, number in moves if number)


def _one_class(setting: Setting) -> list[str]:
    rows = setting.groups()
    overall = rows[rows["kind"] == "overall"].reindex(columns=["acceptance_rate"])["acceptance_rate"].astype(float)
    if not len(overall) or not ((overall < 0.01) | (overall > 0.99)).all():
        return []
    return [f"This {setting.method} model gives nearly everyone the same answer, so its small gaps mean little."]


def _losses(rows: pd.DataFrame) -> str:
    return listing(
        [
            f"“{row.group}” {'lost' if row.change < 0 else 'gained'} {_points(row.change)} "
            f"({row.reference:.1%} to {row.candidate:.1%}, {count(row.rows, 'row')})"
            for row in records(rows.sort_values("change"))
        ],
        most=4,
    )


def _harm(found: Findings) -> Finding | None:
    panel, groups = found.panel, found.groups
    baseline, private = panel.tuned(), panel.tuned(panel.main) if panel.main else None
    if not baseline or not private or groups is None:
        return None
    accuracy, recall = (groups[groups["metric"] == metric] for metric in ("accuracy", "true_positive_rate"))
    harmed, missed = (rows[rows["verdict"] == "worse"].sort_values("change") for rows in (accuracy, recall))
    lowered = [
        f"{what} for {listing([f'“{group}”' for group in rows['group']], 4)}"
        for what, rows in (("accuracy", harmed), ("the true positive rate", missed))
        if len(rows)
    ]
    gaps = _gap_summary(found, private, baseline)
    if lowered:
        headline = f"Yes: it lowered {', and '.join(lowered)}."
    elif len(accuracy) and accuracy["verdict"].isin(["similar", "better"]).all():
        headline = "No group lost as much as a point of accuracy."
    else:
        headline = "Inconclusive for each group." if gaps else "Inconclusive."
    headline += f" Between groups, {gaps}." if gaps else ""
    details = []
    if len(accuracy):
        unsure = "" if len(harmed) in (0, len(accuracy)) else " For the other groups no loss is shown."
        details.append(f"In accuracy, {_losses(harmed if len(harmed) else accuracy)}.{unsure}")
    if len(missed):
        details.append(f"In true positive rate, {_losses(missed)}.")
    first, *rest = _moves(found, private, baseline)
    sides = f"the best {private.method} model" if panel.scope.varying else private.method
    details += [f"From no privacy to {sides}, overall {first}", *rest, *_one_class(private)]
    if panel.main == DPSGD and (untuned := panel.untuned(DPSGD)) and untuned is not private:
        verdict = found.change(untuned, baseline, "accuracy").verdict
        details.append(f"Left at the best non-private setting, DPSGD gave {untuned.mean('accuracy'):.2%} ({verdict}).")
    return Finding(headline, (*details, *[_FEW_RUNS] * (_pairs(private, baseline) < 3)), condition=panel.condition)


def _helped(found: Findings, candidate: Setting, reference: Setting, opening: str, *extra: str) -> Finding:
    accuracy = found.change(candidate, reference, "accuracy").verdict
    on_accuracy = {"better": "Yes for accuracy", "worse": "No, accuracy fell", "similar": "Not for accuracy"}
    on_gaps = _gap_summary(found, candidate, reference) or "no gap clearly changed"
    headline = f"{on_accuracy.get(accuracy, 'Inconclusive for accuracy')}; {on_gaps}."
    first, *rest = _moves(found, candidate, reference)
    if (pairs := _pairs(candidate, reference)) < 2:
        headline, rest = "Inconclusive.", []
    rest += [_FEW_RUNS] * (pairs < 3)
    return Finding(headline, (f"{opening}, {first}", *rest, *extra), condition=found.panel.condition)


def _tuning(found: Findings) -> Finding | None:
    panel = found.panel
    if not panel.main or len(panel.recipes[panel.main]) < 2:
        return None
    tuned, untuned = panel.tuned(panel.main), panel.untuned(panel.main)
    if not tuned or not untuned:
        return None
    if tuned is untuned:
        detail = f"The best setting without privacy was also the best for {tuned.method}."
        return Finding("No, it chose the same setting.", (detail,), condition=panel.condition)
    opening = f"From {tuned.method} at the best non-private setting to {tuned.method} tuned for itself"
    return _helped(found, tuned, untuned, opening, *_one_class(untuned))


def _global_adapt(found: Findings) -> Finding | None:
    adaptive, plain = found.panel.tuned(GLOBAL_ADAPT), found.panel.tuned(DPSGD)
    if not adaptive or not plain:
        return None
    return _helped(found, adaptive, plain, "From DPSGD to Global-Adapt, each at its best setting")


def _recommendation(found: Findings) -> Finding | None:
    panel = found.panel
    pool = [setting for settings in panel.private.values() for setting in settings] if panel.budget else panel.baselines
    order = ranked(pool)
    if not order:
        return None
    setting = order[0]
    kind = "private" if panel.budget else "non-private"
    kind += " unmitigated" * (setting.fairness == "none" and any(s.fairness != "none" for s in panel.scope.settings))
    why = f"It has the best validation accuracy of {count(len(order), kind + ' setting')}."
    details = [
        why if len(order) > 1 else f"It is the only {kind} setting to choose from.",
        f"On the test split, over {count(setting.runs, 'run')}: {_scores(setting)}.",
        *_one_class(setting),
    ]
    if len(order) < len(pool):
        details.append(f"Left out for missing, failed or diverged runs: {count(len(pool) - len(order), 'setting')}.")
    if setting.diverged.any():
        details.append("Every setting diverged at least once, this one too: try a lower optimizer.lr.")
    headline = optimizer_name(setting.optimizer) + (f" with {setting.describe()}" if setting.describe() else "")
    return Finding(f"{headline}.", tuple(details), command(setting), panel.condition)


_QUESTIONS: dict[str, tuple[Callable[[Findings], Finding | None], str]] = {
    "Did privacy harm a group?": (_harm, "It needs finished runs with and without privacy: optimizer=sgd,dpsgd."),
    "Did tuning help?": (_tuning, "It needs the same several settings with and without privacy."),
    "Did Global-Adapt help?": (_global_adapt, "It needs finished runs of optimizer=dpsgd,dpsgd_global_adapt."),
    "Which setting should I use?": (_recommendation, "No run finished."),
}


def answers(findings: list[Findings], mitigations: Mitigations | None) -> list[Answer]:
    """The answers for one scope. Those that it cannot give come last."""
    found = []
    for question, (answer, lack) in _QUESTIONS.items():
        answered = tuple(filter(None, map(answer, findings)))
        found.append(Answer(question, answered or (Finding(_UNANSWERED, (lack,)),)))
    if mitigations:
        by_budget: dict[Budget | None, list[Effect]] = {}
        for effect in mitigations.effects:
            by_budget.setdefault(effect.setting.budget, []).append(effect)
        on_mitigations = [] if is_pannekoek(mitigations.scope) else _frontier_answer(mitigations)
        if by_budget:
            on_mitigations.append(Answer("Did a mitigation help?", tuple(map(_mitigation, by_budget.values()))))
        position = 0 if "frontier" in mitigations.scope.experiments else 1
        found[position:position] = on_mitigations
    return sorted(found, key=lambda answer: not answer.answered)


def _mitigation(effects: list[Effect]) -> Finding:
    verdicts = [effect.gap.verdict for effect in effects if effect.gap]
    narrowed = verdicts.count("better")
    if not verdicts:
        headline = "This study cannot say: it needs fairness=none too."
    elif narrowed:
        headline = "Yes." if len(verdicts) == 1 else f"Yes: {narrowed} of {len(verdicts)} narrowed their gap."
    else:
        headline = "Inconclusive." if {"inconclusive", UNDEFINED} & set(verdicts) else "No."
    details = [_effect(effect) for effect in effects] if len(effects) <= _MOST_EFFECTS else [_SEE_TABLE]
    kept = [effect.within_bound for effect in effects if effect.within_bound is not None]
    if not all(kept):
        details.append(f"The mean test gap is above the requested bound for {kept.count(False)} of {len(kept)}.")
    return Finding(headline, tuple(details), condition=budget_name(effects[0].setting.budget))


def _with_bound(setting: Setting) -> str:
    return setting.method + (f" at bound {value}" if (value := setting.config.get("fairness.bound")) else "")


def _effect(effect: Effect) -> str:
    setting, metric = effect.setting, effect.metric
    name = _with_bound(setting)
    if not (effect.reference and effect.gap and effect.accuracy) or effect.gap.verdict == UNDEFINED:
        return f"{name} gave {_scores(setting, (metric,))}."
    return (
        f"{name} took the {metric_name(metric)} from {effect.reference.mean(metric):.3f} to {setting.mean(metric):.3f} "
        f"({effect.gap.verdict}), and accuracy from {effect.reference.mean('accuracy'):.1%} to "
        f"{setting.mean('accuracy'):.1%} ({effect.accuracy.verdict})."
    )


def _frontier_answer(mitigations: Mitigations) -> list[Answer]:
    """The best method at each budget for one gap. The table has the other gaps and metrics."""
    metric, gap = next(iter(aimed_gaps(mitigations.scope)), None), USUAL_GAPS[2]
    targets = [target for target in mitigations.targets if (target.metric, target.gap) == (metric, gap)]
    if not metric or not targets:
        return []
    return [Answer(f"Which method keeps the {metric_name(metric)} within {gap:g}?", tuple(map(_target, targets)))]


def _target(target: Target) -> Finding:
    def outcome(chosen: Pick) -> str:
        over = " That is above the target." * (chosen.setting.mean(target.metric) > target.gap)
        return f"{_scores(chosen.setting, (target.metric,))} on the test split.{over}"

    chosen, blind, condition = target.any_method, target.without_group, budget_name(target.budget)
    if not chosen:
        return Finding("None of those tried.", condition=condition)
    details = [f"Chosen on validation, it gave {outcome(chosen)}", *_one_class(chosen.setting)]
    if not chosen.setting.needs_group:
        details.append("It predicts without knowing the group.")
    elif blind:
        details.append(
            f"It needs the group to predict. Without that, use {_with_bound(blind.setting)}: {outcome(blind)}"
        )
    else:
        details.append("It needs the group to predict. So does every method that qualifies.")
    return Finding(f"{_with_bound(chosen.setting)}.", tuple(details), command(chosen.setting), condition)
