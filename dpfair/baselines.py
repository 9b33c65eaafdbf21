"""Reconstructions of the four logistic baselines of Xu, Yuan and Wu (2019), which Pannekoek and Spigler quote.

Neither that paper nor its code was available to us, so these are not the authors' implementations. Unlike the rest of
dpfair, the private ones are pure epsilon-DP for replacing one row, and they are not for releases.

Throughout, `x` has entries in [0, 1] and an intercept but no group, `y` is 0 or 1, `s` is 1 in the advantaged group,
and `bound` is a public limit on the sum of a row of `x`. Each returns weights w, and predicts 1 where x @ w > 0.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from dpfair import cli
from dpfair.analysis import published
from dpfair.analysis.table import spread
from dpfair.data.builtin.adult import Adult
from dpfair.data.splits import train_test

EPSILON = 0.1  # that of the published rows
SEEDS = 10
RIDGE = 1e-3  # keeps the weights finite where a rare category has only one class


def lr(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Logistic regression, by Newton's method."""
    weights = np.zeros(x.shape[1])
    for _ in range(100):
        p = expit(x @ weights)
        gradient = x.T @ (p - y) + RIDGE * weights
        scaled = x * np.sqrt(p * (1 - p))[:, None]
        step = np.linalg.solve(scaled.T @ scaled + RIDGE * np.eye(len(weights)), gradient)
        weights -= step
        if gradient @ step < 1e-8:
            return weights
    raise ArithmeticError("Newton's method did not converge")


def fair_lr(x: np.ndarray, y: np.ndarray, s: np.ndarray) -> np.ndarray:
    """Logistic regression whose logits have no covariance with the group."""
    covariance = (s - s.mean()) @ x
    direction = covariance / (np.linalg.norm(covariance) or 1)
    return lr(x - np.outer(x @ direction, direction), y)


def priv_lr(x: np.ndarray, y: np.ndarray, epsilon: float, bound: float, random: np.random.Generator) -> np.ndarray:
    """The functional mechanism: minimise a noisy second-order expansion of the loss."""
    return _minimum(*noisy_expansion(x, y, epsilon, bound, random))


def pflr_star(
    x: np.ndarray, y: np.ndarray, s: np.ndarray, epsilon: float, bound: float, random: np.random.Generator
) -> np.ndarray:
    """The functional mechanism with a noisy fairness penalty, each on half of the budget.

    The absolute value inside the penalty is our guess. It narrows the gap by accepting hardly anyone, as the published
    row suggests the original does.
    """
    penalty = np.abs(s - s.mean()) @ x + random.laplace(0, 2 * bound / (epsilon / 2), x.shape[1])
    linear, quadratic = noisy_expansion(x, y, epsilon / 2, bound, random)
    return _minimum(linear + penalty, quadratic)


def noisy_expansion(
    x: np.ndarray, y: np.ndarray, epsilon: float, bound: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Noisy b and M of the loss b @ w + w @ M @ w. M is symmetric, with a ridge of four noise deviations."""
    scale = (bound**2 / 4 + bound) / epsilon
    width = x.shape[1]
    linear = (0.5 - y) @ x + random.laplace(0, scale, width)
    quadratic = x.T @ x / 8 + random.laplace(0, scale, (width, width))
    return linear, (quadratic + quadratic.T) / 2 + 4 * np.sqrt(2) * scale * np.eye(width)


def measure(seeds: int = SEEDS) -> pd.DataFrame:
    """Test accuracy and risk difference on Adult's official split. Each seed trains on its own four fifths."""
    adult = Adult(
        name="adult",
        encoding="pannekoek",
        split="official",
        target="income",
        positive=">50K",
        groups=("sex",),
        group_features=True,
    ).loaded(None)
    y, s = adult.data.labels, (adult.data.groups == adult.data.group_names.index("Male")).astype(np.float64)
    dense = adult.data.features.dense()
    is_sex = (dense == s[:, None]).all(axis=0) | (dense == 1 - s[:, None]).all(axis=0)
    x = np.column_stack([dense[:, ~is_sex], np.ones(len(y))])
    bound = 13  # twelve columns of at most 1 each, and the intercept
    men = s[adult.test] == 1
    rows = []
    for seed in range(seeds):
        train = adult.pool[train_test(len(adult.pool), 0.2, seed)[0]]
        random = np.random.default_rng(seed)
        fitted = {
            "LR": lr(x[train], y[train]),
            "PrivLR": priv_lr(x[train], y[train], EPSILON, bound, random),
            "FairLR": fair_lr(x[train], y[train], s[train]),
            "PFLR*": pflr_star(x[train], y[train], s[train], EPSILON, bound, random),
        }
        for model, weights in fitted.items():
            accepted = (x @ weights > 0)[adult.test]
            rows.append((model, np.mean(accepted == y[adult.test]), abs(accepted[men].mean() - accepted[~men].mean())))
    runs = pd.DataFrame(rows, columns=["model", "accuracy", "risk_difference"])
    summary = runs.groupby("model", sort=False).agg(["mean", "std"])
    return summary.set_axis(list(map("_".join, summary.columns)), axis="columns")


def _minimum(linear: np.ndarray, quadratic: np.ndarray) -> np.ndarray:
    """Minimise over the directions in which the noisy loss is bounded below."""
    values, vectors = np.linalg.eigh(quadratic)
    kept = values > 0
    return -vectors[:, kept] @ (linear @ vectors[:, kept] / values[kept]) / 2


def beside_published(measured: pd.DataFrame) -> pd.DataFrame:
    """Each reconstruction's row and then its published row, as text."""
    sources = {"reconstruction": measured, "published": published.read("pannekoek_results").set_index("model")}
    return pd.DataFrame(
        {"Model": model, "Source": source}
        | {
            heading: spread(*table.loc[model, [f"{name}_mean", f"{name}_std"]])
            for name, heading in (("accuracy", "Accuracy"), ("risk_difference", "Risk difference"))
        }
        for model in measured.index
        for source, table in sources.items()
    )


def main(arguments: list[str] | None = None) -> None:
    cli.parser("baselines", __doc__, overrides=False).read(arguments)
    table = beside_published(measure())
    print(f"Adult's official test set: mean ± deviation over {SEEDS} seeds. Private models have epsilon {EPSILON}.\n")
    print(table.to_string(index=False))


if __name__ == "__main__":
    cli.run_command(main)
