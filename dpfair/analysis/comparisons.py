"""One setting against another on the test split, by the first paper's test and by the corrected one."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpfair.analysis.names import PARITY, SCORES, is_gap
from dpfair.analysis.settings import Scope, Setting
from dpfair.analysis.significance import Difference, Summary, corrected, verdicts, welch_direction
from dpfair.analysis.sizes import rows_behind, smallest_denominator

UNDEFINED = "undefined"
NOT_APPLICABLE = "not_applicable"
UNTESTED = "untested"
_NEED_A_POSITIVE_CLASS = (PARITY, "equalized_odds_difference", "equal_opportunity_difference", "true_positive_rate")
Pair = tuple[Setting, Setting, str]  # a candidate, its reference and a metric


@dataclass(frozen=True)
class Change:
    """The candidate less the reference."""

    mean: float
    error: float
    p: float  # adjusted within its family
    verdict: str  # better, worse, similar, inconclusive, undefined or not_applicable


def summary(setting: Setting, metric: str, ddof: int = 0) -> Summary:
    return Summary(setting.mean(metric), setting.std(metric, ddof=ddof), setting.runs)


def applies(scope: Scope, metric: str) -> bool:
    """Acceptance and error rates do not apply where the groups are classes."""
    return metric not in _NEED_A_POSITIVE_CLASS or scope.has(PARITY)


def improvement(metric: str, candidate: Summary, reference: Summary) -> int:
    """By the paper's test: 1 if the candidate is better, -1 if it is worse, and 0 if neither is shown."""
    return welch_direction(candidate, reference) * (-1 if is_gap(metric) else 1)


def paper_verdict(
    metric: str, candidate: Summary, reference: Summary, *, harm: bool = False, baseline: Summary | None = None
) -> str:
    """Whether the candidate is better than the reference or, with `harm`, worse.

    An improvement is `yes_eliminated` if the reference is worse than the `baseline` and the candidate is not.
    """
    if np.isnan(candidate.mean + reference.mean):
        return UNDEFINED
    if min(candidate.runs, reference.runs) < 2:
        return UNTESTED
    if improvement(metric, candidate, reference) != (-1 if harm else 1):
        return "no"
    if baseline and improvement(metric, reference, baseline) < 0 <= improvement(metric, candidate, baseline):
        return "yes_eliminated"
    return "yes"


def judge(pairs: Iterable[Pair]) -> dict[Pair, Change]:
    """Test one family of pairs, each on the replicates that both sides finished. A repeated pair counts once."""
    unique = list(dict.fromkeys(pairs))
    gains = [_gain(*pair) for pair in unique]
    changes = {}
    for pair, gain, (verdict, p) in zip(unique, gains, verdicts(gains), strict=True):
        candidate, reference, metric = pair
        mean = -gain.mean if is_gap(metric) else gain.mean
        if not (candidate.ok & reference.ok).any():
            mean = candidate.mean(metric) - reference.mean(metric)
        if not applies(candidate.scope, metric):
            verdict = NOT_APPLICABLE
        elif np.isnan(candidate.mean(metric) + reference.mean(metric)):
            verdict, mean = UNDEFINED, np.nan
        changes[pair] = Change(mean + 0.0, gain.error, p, verdict)
    return changes


def _gain(candidate: Setting, reference: Setting, metric: str) -> Difference:
    both = candidate.ok & reference.ok
    differences = (candidate.values(metric) - reference.values(metric))[both]
    rows = rows_behind(candidate, metric)
    return corrected(-differences if is_gap(metric) else differences, candidate.scope.validation_to_training, rows)


def judged_metrics(scope: Scope) -> list[str]:
    """The metrics with a known direction: a user's own metric may be a loss, but its gap is best small."""
    return [metric for metric in scope.metrics if metric in SCORES or is_gap(metric)]


def group_changes(candidate: Setting, reference: Setting) -> pd.DataFrame:
    """How each group's accuracy and true positive rate moved, as one family of tests."""
    columns = ["group", "metric", "rows", "reference", "candidate", "change", "p", "verdict"]
    before, after = reference.named_groups, candidate.named_groups
    paired = before.merge(after, on=["group", "replicate"], suffixes=("_before", "_after"))
    ratio = candidate.scope.validation_to_training
    metrics = [name for name in ("accuracy", "true_positive_rate") if name in before and applies(candidate.scope, name)]
    found, gains = [], []
    for group, rows in paired.groupby("group", sort=True):
        members = before[before["group"] == group]
        for metric in metrics:
            old, new = (rows[f"{metric}_{side}"].to_numpy(float, na_value=np.nan) for side in ("before", "after"))
            if not np.isnan(old + new).any():
                gains.append(corrected(new - old, ratio, smallest_denominator(members, metric)))
                found.append((group, metric, round(members["rows"].mean()), old.mean(), new.mean(), gains[-1].mean))
    judged = [(*row, p, verdict) for row, (verdict, p) in zip(found, verdicts(gains), strict=True)]
    return pd.DataFrame(judged, columns=columns)
