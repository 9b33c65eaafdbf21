"""The questions that are put to every panel, with both verdicts on each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from dpfair.analysis.comparisons import (
    NOT_APPLICABLE,
    Change,
    applies,
    group_changes,
    judge,
    judged_metrics,
    paper_verdict,
    summary,
)
from dpfair.analysis.names import PARITY, SCORES
from dpfair.analysis.selection import DPSGD, GLOBAL_ADAPT, Panel
from dpfair.analysis.settings import Setting


class Model(NamedTuple):
    title: str
    optimizer: str | None = None  # None is not private
    clip: str | None = None  # None is tuned


# The seven columns of the paper's full results.
MODELS = {
    "sgd_tuned": Model("Tuned SGD"),
    "dpsgd_untuned_best_c": Model("Untuned DPSGD (best clip)", DPSGD, "best"),
    "dpsgd_untuned_worst_c": Model("Untuned DPSGD (worst clip)", DPSGD, "worst"),
    "dpsgd_tuned": Model("Tuned DPSGD", DPSGD),
    "global_adapt_untuned_best_c": Model("Untuned Global-Adapt (best clip)", GLOBAL_ADAPT, "best"),
    "global_adapt_untuned_worst_c": Model("Untuned Global-Adapt (worst clip)", GLOBAL_ADAPT, "worst"),
    "global_adapt_tuned": Model("Tuned Global-Adapt", GLOBAL_ADAPT),
}


@dataclass(frozen=True)
class Question:
    title: str
    candidate: str  # keys of MODELS, with a place for the clip
    reference: str
    harm: bool = False
    baseline: str | None = None

    def models(self, clip: str) -> tuple[str, str]:
        return self.candidate.format(clip), self.reference.format(clip)


QUESTIONS = {
    "dp_harms": Question("DPSGD does harm", "dpsgd_untuned_{}_c", "sgd_tuned", harm=True),
    "tuning_helps": Question("Tuning helps", "dpsgd_tuned", "dpsgd_untuned_{}_c", baseline="sgd_tuned"),
    "global_adapt_helps_untuned": Question(
        "Global-Adapt helps, untuned", "global_adapt_untuned_{}_c", "dpsgd_untuned_{}_c"
    ),
    "global_adapt_helps_tuned": Question("Global-Adapt helps, tuned", "global_adapt_tuned", "dpsgd_tuned"),
}


def paper_metrics(score: str) -> tuple[str, ...]:
    """The rows that the paper shows under one selection score."""
    return score, f"{score}_difference", PARITY, "equalized_odds_difference", "precision_difference"


@dataclass(eq=False)
class Findings:
    """One panel's selected settings and comparisons. All of its corrected tests are one family."""

    panel: Panel

    @cached_property
    def models(self) -> dict[tuple[str, str], Setting]:
        """The paper's models that the panel has, by selection score and name."""
        panel, found = self.panel, {}
        for score in SCORES:
            for name, (_, optimizer, clip) in MODELS.items():
                setting = panel.untuned(optimizer, score, clip) if optimizer and clip else panel.tuned(optimizer, score)
                if setting and clip in (None, *panel.clips):
                    found[score, name] = setting
        return found

    @cached_property
    def rivals(self) -> list[tuple[Setting, Setting]]:
        """Each tuned private optimizer against no privacy, against DPSGD, and against itself untuned."""
        panel = self.panel
        return [
            (tuned, reference)
            for optimizer in panel.private
            if (tuned := panel.tuned(optimizer))
            for reference in (panel.tuned(), panel.tuned(DPSGD), panel.untuned(optimizer))
            if reference and reference is not tuned
        ]

    def change(self, candidate: Setting, reference: Setting, metric: str) -> Change:
        return self._changes[candidate, reference, metric]

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """A row for each cell of the paper's tables 1 to 3 and 7 to 9."""
        rows = []
        for name, clip, score, metric, candidate, reference in self._cells():
            question = QUESTIONS[name]
            baseline = self.models.get((score, question.baseline or ""))
            paper = paper_verdict(
                metric,
                summary(candidate, metric),
                summary(reference, metric),
                harm=question.harm,
                baseline=summary(baseline, metric) if baseline else None,
            )
            paper = paper if applies(self.panel.scope, metric) else NOT_APPLICABLE
            change = self._changes.get((candidate, reference, metric), Change(0.0, 0.0, 1.0, "same setting"))
            rows.append((name, clip, score, metric, paper, change.verdict, change.mean, change.error, change.p))
        columns = ["question", "clipping", "selected_by", "metric", "paper", "corrected", "change", "error", "p"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def groups(self) -> pd.DataFrame | None:
        """What the main private optimizer did to each group, both sides tuned for accuracy."""
        baseline, private = self.panel.tuned(), self.panel.main and self.panel.tuned(self.panel.main)
        return group_changes(private, baseline) if baseline and private else None

    def _cells(self) -> Iterator[tuple[str, str, str, str, Setting, Setting]]:
        for name, question in QUESTIONS.items():
            if name == "tuning_helps" and len(self.panel.recipes[DPSGD]) < 2:
                continue
            for clip in self.panel.clips:
                for score in SCORES:
                    candidate, reference = (self.models.get((score, model)) for model in question.models(clip))
                    if candidate and reference:
                        for metric in paper_metrics(score):
                            yield name, clip, score, metric, candidate, reference

    @cached_property
    def _changes(self) -> dict[tuple[Setting, Setting, str], Change]:
        pairs = [(candidate, reference, metric) for *_, metric, candidate, reference in self._cells()]
        metrics = dict.fromkeys([*paper_metrics("accuracy"), *judged_metrics(self.panel.scope)])
        pairs += [(*rivals, metric) for rivals in self.rivals for metric in metrics]
        return judge(pair for pair in pairs if pair[0] is not pair[1])
