import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from scipy.stats import binomtest
from sklearn import metrics as sklearn
from toy import run

from dpfair.data.dataset import NO_GROUP, Data
from dpfair.data.features import SparseRows
from dpfair.fairness.metrics import evaluate


def measure(labels, predictions, groups, probabilities=None, **more):
    labels, predictions, groups = map(np.array, (labels, predictions, groups))
    probabilities = np.eye(labels.max() + 1)[predictions] if probabilities is None else probabilities
    names = tuple("abcd"[: probabilities.shape[1]]), tuple("pqrs"[: groups.max() + 1])
    data = Data(SparseRows.from_dense(np.zeros((len(labels), 1))), labels, groups, *names, **more)
    summary, table = evaluate(run().metrics, data, np.arange(len(labels)), probabilities, predictions)
    return summary, {row["group"]: row for row in table}


def draw(seed, classes, groups, decimals):
    generator = np.random.default_rng(seed)
    probabilities = generator.dirichlet(np.ones(classes), 600).round(decimals).astype(np.float32)
    labels = (probabilities + generator.random((600, classes))).argmax(axis=1)
    return labels, probabilities.argmax(axis=1), generator.integers(groups, size=600), probabilities


def area_under_precision(labels, scores):
    precision, recall, _ = sklearn.precision_recall_curve(labels, scores)
    return sklearn.auc(recall, precision)


@pytest.mark.parametrize(("seed", "groups", "decimals"), [(0, 2, 6), (1, 2, 1), (2, 4, 6), (3, 3, 2)])
def test_two_classes_agree_with_scikit_learn_and_fairlearn(seed, groups, decimals):
    labels, predictions, members, probabilities = draw(seed, 2, groups, decimals)
    summary, table = measure(labels, predictions, members, probabilities)
    for name, metric, given in [
        ("accuracy", sklearn.accuracy_score, predictions),
        ("precision", sklearn.precision_score, predictions),
        ("acceptance_rate", fairlearn.selection_rate, predictions),
        ("auc_roc", sklearn.roc_auc_score, probabilities[:, 1].astype(float)),
        ("auc_pr", area_under_precision, probabilities[:, 1].astype(float)),
    ]:
        frame = fairlearn.MetricFrame(metrics=metric, y_true=labels, y_pred=given, sensitive_features=members)
        assert table["all"][name] == pytest.approx(frame.overall)
        assert [table[group][name] for group in "pqrs"[:groups]] == pytest.approx(list(frame.by_group))
        assert summary[f"{name}_difference"] == pytest.approx(frame.difference())
    for name in ("equalized_odds_difference", "equal_opportunity_difference"):
        assert summary[name] == pytest.approx(getattr(fairlearn, name)(labels, predictions, sensitive_features=members))
    interval = binomtest(int((labels == predictions).sum()), 600).proportion_ci(method="wilson")
    assert (table["all"]["accuracy_low"], table["all"]["accuracy_high"]) == pytest.approx(tuple(interval))


def test_several_classes_are_each_scored_against_the_rest():
    labels, predictions, members, probabilities = draw(0, 4, 3, 7)
    summary, table = measure(labels, predictions, members, probabilities)
    assert summary["accuracy"] == pytest.approx(sklearn.accuracy_score(labels, predictions))
    assert summary["auc_roc"] == pytest.approx(sklearn.roc_auc_score(labels, probabilities, multi_class="ovr"))
    recalls = sklearn.recall_score(labels, predictions, average=None)
    assert [table[name]["true_positive_rate"] for name in "abcd"] == pytest.approx(list(recalls))
    gaps = [
        fairlearn.demographic_parity_difference(labels == k, predictions == k, sensitive_features=members)
        for k in range(4)
    ]
    assert summary["acceptance_rate_difference"] == pytest.approx(max(gaps))


def test_groups_that_are_classes_compare_recalls():
    labels, predictions, _, probabilities = draw(0, 4, 2, 7)
    members = np.select([labels == 1, labels == 3], [0, 1], NO_GROUP)
    summary, _ = measure(labels, predictions, members, probabilities, group_classes=(1, 3))
    recalls = sklearn.recall_score(labels, predictions, average=None)
    assert summary["accuracy_difference"] == pytest.approx(abs(recalls[1] - recalls[3]))
    assert summary["acceptance_rate_difference"] is summary["equalized_odds_difference"] is None


def test_a_perfect_classifier_has_an_undefined_gap_where_a_group_has_no_positives():
    summary, _ = measure([1, 1, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, 1])
    assert summary["equalized_odds_difference"] is None
    assert "q has no positive rows" in summary["undefined"]
    assert summary["accuracy_difference"] == 0


def test_rows_without_a_group_count_overall_and_in_no_gap():
    summary, table = measure([1, 0, 1, 1], [1, 0, 1, 0], [0, 0, 1, NO_GROUP])
    assert (summary["accuracy"], summary["accuracy_difference"]) == (0.75, 0)
    assert {name: row["rows"] for name, row in table.items()} == {"all": 4, "p": 2, "q": 1, "no group": 1}
