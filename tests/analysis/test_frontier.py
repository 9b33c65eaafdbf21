import numpy as np
import pytest
from analysis.synthetic import Builder, frontier, setting

from dpfair.analysis import Analysis
from dpfair.analysis.frontier import best_for, pareto
from dpfair.analysis.settings import scopes_of
from dpfair.errors import UserError


@pytest.fixture(scope="module")
def results():
    return frontier().frames()[0]


def bounded(bound, **more):
    return setting(epsilon=1, fairness="thresholds", fairness__metric="parity", fairness__bound=bound, **more)


@pytest.mark.parametrize(
    ("epsilon", "gap", "needs_group", "expected"),
    [
        (1, 0.05, None, ("thresholds", 0.05, 1)),
        (1, 0.03, None, ("thresholds", 0.01, 1)),
        (1, 0.05, False, ("rate_constraint", 0.05, 1)),
        (0.5, 0.05, None, ("thresholds", 0.05, 0.1)),
    ],
)
def test_the_best_method_for_a_budget_and_a_gap(results, epsilon, gap, needs_group, expected):
    found = best_for(results, epsilon, gap, "parity", needs_group)
    assert (found["fairness"], found["fairness.bound"], found["epsilon"]) == expected


def test_a_loose_gap_needs_no_mitigation_and_an_impossible_one_has_no_answer(results):
    assert best_for(results, 1, 0.3, "parity")["method"] == "DPSGD"
    assert best_for(results, 1, 0.001, "parity") is None


def test_test_metrics_are_shown_but_never_choose(results):
    scrambled, test = results.copy(), results["split"] == "test"
    columns = ["accuracy", "acceptance_rate_difference"]
    scrambled.loc[test, columns] = np.random.default_rng(0).random((test.sum(), 2))
    before, after = (best_for(frame, 1, 0.05, "parity") for frame in (results, scrambled))
    assert before["command"] == after["command"]
    rows = scrambled[test & (results["fairness"] == "thresholds") & (results["fairness.bound"] == 0.05)]
    assert after["accuracy"] == pytest.approx(rows.loc[rows["privacy.epsilon"] == 1, "accuracy"].mean())


def test_validation_noise_is_forgiven_only_for_a_requested_bound():
    runs = {"folds": [0], "seeds": range(5)}
    builder = Builder(noise=1e-4).add(bounded(0.03, lr=0.1), 0.83, 0.035, **runs)  # within the noise of 10,000 rows
    builder.add(bounded(0.03, lr=0.2), 0.85, 0.06, **runs)  # contradicts its bound
    builder.add(bounded(0.05, lr=0.3), 0.84, 0.029, **runs)  # perhaps only lucky
    results = builder.frames()[0]
    assert best_for(results, 1, 0.03, "parity")["optimizer.lr"] == 0.1
    last_resort = best_for(results[results["optimizer.lr"] > 0.1], 1, 0.03, "parity")
    assert (last_resort["optimizer.lr"], last_resort["evidence"]) == (0.3, "only just within")


def test_an_unaccounted_mitigation_does_not_compete():
    builder = Builder().add(bounded(0.03, lr=0.1), 0.8, 0.02).add(bounded(0.03, lr=0.2), 0.9, 0.02, unaccounted="fit")
    assert best_for(builder.frames()[0], 1, 0.03, "parity")["optimizer.lr"] == 0.1


def test_bad_requests_name_the_fix(results):
    with pytest.raises(UserError, match=r"privacy\.epsilon=0\.01"):
        best_for(results, 0.01, 0.05, "parity")
    with pytest.raises(UserError, match="Choose from: parity"):
        best_for(results, 1, 0.05, "fairness")
    with pytest.raises(UserError, match="one dataset"):
        best_for(results.assign(dataset=np.where(results["seed"], "adult", "lsac")), 1, 0.05, "parity")


def test_the_front_equals_a_search_of_all_pairs():
    builder, points = Builder(noise=0), np.random.default_rng(0).random((40, 2))
    for index, (accuracy, gap) in enumerate(points):
        builder.add(setting(lr=index + 1), validation=(accuracy, gap), folds=[0])
    front = pareto(scopes_of(builder.frames()[0])[0].settings, "acceptance_rate_difference")
    unbeaten = {i + 1 for i, (a, g) in enumerate(points) if not any(b > a and h < g for b, h in points)}
    assert {int(found.config["optimizer.lr"]) for found in front} == unbeaten


def test_the_table_agrees_with_the_function(results):
    table = Analysis(results).table("best_methods").frame
    for _, row in table[table["Budget"].str.startswith("epsilon 1,")].iterrows():
        found = best_for(results, 1, float(row["Gap wanted"]), "parity", None if row["Among"] == "all" else False)
        assert (row["Method"], row["Test accuracy"]) == (found["method"], found["accuracy"])
    assert len(table) == 2 * 4 * 2
