import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from dpfair import baselines

BOUND = 4


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    s = random.integers(0, 2, 2000).astype(float)
    x = np.column_stack([(random.random(2000) + s) / 2, random.random((2000, 2)), np.ones(2000)])
    y = (random.random(2000) < expit(x @ [4, -2, 1, -2])).astype(float)
    return x, y, s


def test_lr_equals_scikit_learn(rows):
    x, y, _ = rows
    oracle = LogisticRegression(C=1 / baselines.RIDGE, fit_intercept=False, tol=1e-10).fit(x, y)
    np.testing.assert_allclose(baselines.lr(x, y), oracle.coef_[0], atol=1e-5)


def test_fair_lr_equals_a_constrained_solver(rows):
    x, y, s = rows
    oracle = minimize(
        lambda w: np.mean(np.logaddexp(0, x @ w) - y * (x @ w)),
        np.zeros(4),
        constraints={"type": "eq", "fun": lambda w: np.cov(x @ w, s)[0, 1]},
        tol=1e-13,
    )
    np.testing.assert_allclose(baselines.fair_lr(x, y, s), oracle.x, atol=1e-3)


def test_without_noise_the_private_models_are_least_squares(rows):
    x, y, s = rows
    random = np.random.default_rng(0)
    plain = LinearRegression(fit_intercept=False).fit(x, 4 * (y - 0.5))
    np.testing.assert_allclose(baselines.priv_lr(x, y, 1e12, BOUND, random), plain.coef_, atol=1e-6)
    penalised = LinearRegression(fit_intercept=False).fit(x, 4 * (y - 0.5 - np.abs(s - s.mean())))
    np.testing.assert_allclose(baselines.pflr_star(x, y, s, 1e12, BOUND, random), penalised.coef_, atol=1e-6)


class Silent:
    """A generator that adds no noise, and notes the scales that it is asked for."""

    def __init__(self):
        self.scales = []

    def laplace(self, centre, scale, size):
        self.scales.append(scale)
        return np.zeros(size)


@pytest.mark.parametrize("model", ["PrivLR", "PFLR*"])
def test_replacing_a_row_costs_at_most_epsilon(model):
    random, noise, epsilon = np.random.default_rng(1), Silent(), 0.5

    def one_hot_rows(count):
        blocks = [np.eye(2)[random.integers(0, 2, count)] for _ in range(BOUND)]
        return np.column_stack([*blocks, random.integers(0, 2, (count, 2))])

    def queries(table):
        x, y, s = table[:, :-2], table[:, -2], table[:, -1]
        return [np.abs(s - s.mean()) @ x, (0.5 - y) @ x, x.T @ x / 8][-len(noise.scales) :]

    table = one_hot_rows(12)
    x, y, s = table[:, :-2], table[:, -2], table[:, -1]
    if model == "PrivLR":
        baselines.priv_lr(x, y, epsilon, BOUND, noise)
    else:
        baselines.pflr_star(x, y, s, epsilon, BOUND, noise)
    losses = []
    for _ in range(2000):
        table = one_hot_rows(12)
        pairs = zip(queries(table), queries(np.vstack([one_hot_rows(1), table[1:]])), noise.scales, strict=True)
        losses.append(sum(np.abs(a - b).sum() / scale for a, b, scale in pairs))
    assert 0.8 * epsilon < max(losses) <= epsilon * (1 + 1e-9)


def test_the_command_sets_reconstructions_beside_the_published_rows(capsys, monkeypatch):
    measured = baselines.measure(seeds=2)
    assert measured.loc["LR", "accuracy_mean"] > 0.84
    assert measured.loc["FairLR", "risk_difference_mean"] < measured.loc["LR", "risk_difference_mean"] / 2
    monkeypatch.setattr(baselines, "measure", lambda: measured)
    baselines.main([])
    lines = [line.split()[:3] for line in capsys.readouterr().out.splitlines()]
    assert ["PFLR*", "published", "0.7491"] in lines
    assert ["LR", "reconstruction", f"{measured.loc['LR', 'accuracy_mean']:.4f}"] in lines
