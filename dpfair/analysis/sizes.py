"""How many test rows stand behind a metric, which limits what a change in it can show."""

import numpy as np
import pandas as pd

from dpfair.analysis.names import METRICS, is_gap
from dpfair.analysis.settings import Setting

_OF_POSITIVES = ("true_positive_rate", "equal_opportunity_difference", "precision_difference")


def positive_share(rows: pd.DataFrame) -> pd.Series:
    """Any model's accuracy, acceptance rate and precision fix its confusion matrix, and so the labels' share."""
    rates = rows.reindex(columns=["accuracy", "acceptance_rate", "precision"]).astype(float)
    true_positives = rates["acceptance_rate"] * rates["precision"].fillna(0)
    return 2 * true_positives + 1 - rates["acceptance_rate"] - rates["accuracy"]


def smallest_denominator(groups: pd.DataFrame, metric: str) -> float:
    """The fewest rows that a rate divides by, among these rows of the groups table. Precision counts the positives."""
    rows = groups["rows"].astype(float)
    if metric in (*_OF_POSITIVES, "equalized_odds_difference"):
        share = positive_share(groups)
        if metric == "equalized_odds_difference":
            share = share.clip(upper=1 - share)
        rows = (rows * share.fillna(1)).round()
    return float(rows[rows > 0].min())


def rows_behind(setting: Setting, metric: str) -> float:
    """A gap is no surer than its smallest group. NaN for a metric that is not a share of rows."""
    if metric not in METRICS or metric.startswith("auc"):
        return np.nan
    groups = setting.named_groups
    return smallest_denominator(groups, metric) if is_gap(metric) and len(groups) else setting.mean("rows")
