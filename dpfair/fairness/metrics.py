"""Metrics overall and per group, their confidence intervals, and the gaps between groups.

An undefined metric is None, never 0 or 1. A gap is the largest group's value minus the smallest's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpfair.config import Choice
from dpfair.data.dataset import NO_GROUP, Data

Row = dict[str, Any]

_Z = 1.959963984540054
_RATES = ("accuracy", "acceptance_rate", "true_positive_rate", "false_positive_rate", "precision")
_WHY_UNDEFINED = {
    "auc_roc": "only one class",
    "auc_pr": "only one class",
    "true_positive_rate": "no positive rows",
    "false_positive_rate": "no negative rows",
    "precision": "no positive predictions",
}


class Metrics(Choice):
    """The standard metrics. Subclass this and write `extra` to add your own."""

    def extra(self, labels: np.ndarray, predictions: np.ndarray, probabilities: np.ndarray) -> dict[str, float | None]:
        """More metrics of one set of rows. Each is reported overall, per group and as NAME_difference."""
        return {}


@dataclass(frozen=True)
class _Scored:
    labels: np.ndarray
    predictions: np.ndarray
    probabilities: np.ndarray

    def where(self, mask: np.ndarray) -> "_Scored":
        rows = np.flatnonzero(mask)
        return _Scored(self.labels[rows], self.predictions[rows], self.probabilities.take(rows, axis=0))


def evaluate(
    metrics: Metrics, data: Data, rows: np.ndarray, probabilities: np.ndarray, predictions: np.ndarray
) -> tuple[Row, list[Row]]:
    """The overall metrics with the gaps, and a row for everyone, each group and (of three or more) each class."""
    scored, groups = _Scored(data.labels[rows], predictions, probabilities), data.groups[rows]
    positive = data.class_names[1] if len(data.class_names) == 2 else None

    def describe(name: str, kind: str, part: _Scored, values: Row) -> Row:
        extra = metrics.extra(part.labels, part.predictions, part.probabilities) if len(part.labels) else {}
        own.update(dict.fromkeys(extra))
        extra = {
            key: None if value is None or not math.isfinite(value) else float(value) for key, value in extra.items()
        }
        return {"group": name, "kind": kind, "rows": len(part.labels), "positive": positive, **values, **extra}

    own: dict[str, None] = {}
    everyone = _per_class(scored)
    overall = describe("all", "overall", scored, _combine(scored, everyone))
    table, compared = [overall], []
    for index, name in enumerate(data.group_names):
        part = scored.where(groups == index)
        if data.group_classes:
            classes = [_as_group(everyone[data.group_classes[index]])]
            table.append(describe(name, "group", part, classes[0]))
        else:
            classes = _per_class(part)
            table.append(describe(name, "group", part, _combine(part, classes)))
        if len(part.labels):
            compared.append((table[-1], classes))
    if not data.group_classes and (rest := scored.where(groups == NO_GROUP)).labels.size:
        table.append(describe("no group", "none", rest, _combine(rest, _per_class(rest))))
    if positive is None:
        for index, name in enumerate(data.class_names):
            table.append(describe(name, "class", scored.where(scored.labels == index), everyone[index]))
    summary = {name: overall.get(name) for name in ("accuracy", "auc_roc", "auc_pr", *own)}
    return {"rows": len(rows), **summary, **_gaps(compared, list(summary), bool(data.group_classes))}, table


def _gaps(compared: Sequence[tuple[Row, list[Row]]], overall: Sequence[str], groups_are_classes: bool) -> Row:
    """With several classes, a rate's gap is that of the class where it is widest."""
    reasons: dict[str, None] = {} if len(compared) > 1 else {"fewer than two groups have rows": None}

    def spread(name: str, values: Sequence[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        for (row, _), value in zip(compared, values, strict=True):
            if value is None:
                reasons[f"{name}: {row['group']} has {_WHY_UNDEFINED.get(name, 'no value')}"] = None
        return max(known) - min(known) if len(known) == len(values) > 1 else None

    def widest(*names: str) -> float | None:
        by_class = list(zip(*(classes for _, classes in compared), strict=True))
        gaps = [spread(name, [row[name] for row in rows]) for name in names for rows in by_class]
        known = [gap for gap in gaps if gap is not None]
        return max(known) if known and len(known) == len(gaps) else None

    gaps = {name: spread(name, [row.get(name) for row, _ in compared]) for name in overall}
    gaps["precision"] = widest("precision")
    for name, rates in [
        ("acceptance_rate", ["acceptance_rate"]),
        ("equal_opportunity", ["true_positive_rate"]),
        ("equalized_odds", ["true_positive_rate", "false_positive_rate"]),
    ]:
        gaps[name] = None if groups_are_classes else widest(*rates)
    if groups_are_classes:
        reasons["acceptance rate and error rate gaps do not apply between classes"] = None
    return {f"{name}_difference": gap for name, gap in gaps.items()} | {"undefined": "; ".join(reasons) or None}


def _per_class(scored: _Scored) -> list[Row]:
    """One class against the rest: for the positive class of two, or for each of more."""
    count = scored.probabilities.shape[1]
    return [
        _one_against_rest(scored.labels == k, scored.predictions == k, scored.probabilities[:, k])
        for k in ([1] if count == 2 else range(count))
    ]


def _combine(scored: _Scored, classes: Sequence[Row]) -> Row:
    if len(classes) == 1:
        return classes[0]
    row = dict.fromkeys(classes[0]) | _rate(
        "accuracy", int((scored.labels == scored.predictions).sum()), len(scored.labels)
    )
    for name in ("auc_roc", "auc_pr"):  # averaged over the classes that these rows have
        known = [values[name] for values in classes if values[name] is not None]
        row[name] = sum(known) / len(known) if known else None
    return row


def _as_group(values: Row) -> Row:
    """A class taken as a group: its accuracy is its recall."""
    recall = {f"accuracy{end}": values[f"true_positive_rate{end}"] for end in ("", "_low", "_high")}
    return values | recall | _rate("acceptance_rate", 0, 0)


def _one_against_rest(actual: np.ndarray, predicted: np.ndarray, scores: np.ndarray) -> Row:
    rows = len(actual)
    positives, accepted, hits = (int(np.count_nonzero(mask)) for mask in (actual, predicted, actual & predicted))
    fractions = [
        (rows - positives - accepted + 2 * hits, rows),
        (accepted, rows),
        (hits, positives),
        (accepted - hits, rows - positives),
        (hits, accepted),
    ]
    row = _areas(actual, scores, positives)
    for name, fraction in zip(_RATES, fractions, strict=True):
        row |= _rate(name, *fraction)
    return row


def _rate(name: str, hits: int, total: int) -> Row:
    """A proportion with Wilson's 95% interval."""
    if not total:
        return {name: None, f"{name}_low": None, f"{name}_high": None}
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    radius = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return {name: hits / total, f"{name}_low": max(centre - radius, 0.0), f"{name}_high": min(centre + radius, 1.0)}


def _areas(actual: np.ndarray, scores: np.ndarray, positives: int) -> Row:
    """The trapezoid areas under the ROC and precision-recall curves, with Hanley and McNeil's interval on the first."""
    negatives = len(actual) - positives
    if not positives or not negatives:
        return dict.fromkeys(("auc_roc", "auc_roc_low", "auc_roc_high", "auc_pr"))
    # The bits of a float32 in [0, 1] sort as it does and leave one free for the label, so one fast sort ranks both.
    ranked = np.sort((scores.astype(np.float32).view(np.uint32) << 1) | actual)[::-1]
    ends = np.append(np.flatnonzero((ranked[1:] ^ ranked[:-1]) > 1), len(ranked) - 1)
    true = np.concatenate([[0.0], np.cumsum(ranked & 1)[ends]])
    accepted = np.concatenate([[0.0], ends + 1])
    precision = np.concatenate([[1.0], true[1:] / accepted[1:]])
    roc = float(np.diff(accepted - true) @ (true[1:] + true[:-1])) / (2 * positives * negatives)
    pr = float(np.diff(true) @ (precision[1:] + precision[:-1])) / (2 * positives)
    variance = roc * (1 - roc) + (positives - 1) * (roc / (2 - roc) - roc**2)
    variance += (negatives - 1) * (2 * roc**2 / (1 + roc) - roc**2)
    radius = _Z * math.sqrt(max(variance, 0) / (positives * negatives))
    return {"auc_roc": roc, "auc_roc_low": max(roc - radius, 0.0), "auc_roc_high": min(roc + radius, 1.0), "auc_pr": pr}
