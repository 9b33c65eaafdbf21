"""Without noise, each mitigation against the library that users know it from."""

import warnings

import numpy as np
import pandas as pd
import pytest
from aif360.algorithms.postprocessing import RejectOptionClassification
from aif360.algorithms.preprocessing import Reweighing
from aif360.datasets import BinaryLabelDataset
from fairlearn.metrics import demographic_parity_difference, equal_opportunity_difference, equalized_odds_difference
from fairlearn.postprocessing import ThresholdOptimizer
from scipy.special import expit
from sklearn.base import BaseEstimator
from toy import run

from dpfair.data.dataset import Data
from dpfair.data.features import SparseRows
from dpfair.fairness.mitigation import Evidence
from dpfair.privacy.randomness import Randomness

SIDES = {"unprivileged_groups": [{"group": 0}], "privileged_groups": [{"group": 1}]}


class Scored:
    def __init__(self, rows, groups=2, seed=0, decimals=12):
        generator = np.random.default_rng(seed)
        self.groups = generator.integers(groups, size=rows)
        self.scores = expit(generator.normal(self.groups - 1.0, 1.5)).round(decimals)
        self.labels = (generator.random(rows) < self.scores).astype(int)
        self.probabilities = np.stack([1 - self.scores, self.scores], axis=1)
        features = SparseRows.from_dense(self.scores[:, None])
        data = Data(features, self.labels, self.groups, ("no", "yes"), tuple("pqrs"[:groups]))
        self.evidence = Evidence(
            rows, 0.0, data, np.arange(rows), None, False, Randomness(0), self.probabilities.__getitem__
        )

    def predictions(self, overrides):
        return run(overrides).fairness.decide(self.evidence).predict(self.probabilities, self.groups)

    def for_aif360(self):
        frame = pd.DataFrame({"group": self.groups, "label": self.labels})
        return BinaryLabelDataset(df=frame, label_names=["label"], protected_attribute_names=["group"])


@pytest.mark.parametrize(
    ("metric", "name", "decimals"),
    [
        ("parity", "Statistical parity difference", 12),
        ("parity", "Statistical parity difference", 2),  # ties, and scores that lie on a cut
        ("equal_opportunity", "Equal opportunity difference", 12),
        ("equalized_odds", "Average odds difference", 12),
    ],
)
def test_the_reject_option_equals_aif360(metric, name, decimals):
    case = Scored(300, decimals=decimals)
    truth, scored = case.for_aif360(), case.for_aif360()
    scored.scores = case.scores[:, None]
    theirs = RejectOptionClassification(**SIDES, metric_name=name).fit_predict(truth, scored).labels.ravel()
    ours = case.predictions(f"fairness=reject_option fairness.metric={metric} fairness.privileged=[q]")
    np.testing.assert_array_equal(ours, theirs)


class Identity(BaseEstimator):
    fitted_ = True

    def fit(self, scores, labels):
        return self

    def predict(self, scores):
        return scores[:, 0]


@pytest.mark.parametrize("groups", [2, 4])
@pytest.mark.parametrize(
    ("metric", "constraint", "gap"),
    [
        ("parity", "demographic_parity", demographic_parity_difference),
        ("equal_opportunity", "true_positive_rate_parity", equal_opportunity_difference),
        ("equalized_odds", "equalized_odds", equalized_odds_difference),
    ],
)
def test_thresholds_are_as_accurate_as_fairlearns_at_the_same_gap(metric, constraint, gap, groups):
    case = Scored(40_000, groups)
    arguments = {"X": case.scores[:, None], "sensitive_features": case.groups}
    optimizer = ThresholdOptimizer(estimator=Identity(), constraints=constraint, prefit=True, predict_method="predict")
    with warnings.catch_warnings(action="ignore"):
        theirs = optimizer.fit(y=case.labels, **arguments).predict(**arguments, random_state=0)
    ours = case.predictions(f"fairness=thresholds fairness.metric={metric} fairness.bound=0")
    their_gap, our_gap = (gap(case.labels, own, sensitive_features=case.groups) for own in (theirs, ours))
    assert our_gap <= their_gap + 0.005  # both draw lots between two cuts
    assert (ours == case.labels).mean() >= (theirs == case.labels).mean() - 0.002


def test_a_randomised_threshold_gives_one_answer():
    case = Scored(4000)
    decision = run("fairness=thresholds fairness.metric=equalized_odds fairness.bound=0").fairness.decide(case.evidence)
    assert max(map(len, decision.cuts)) > 1
    backwards = decision.predict(case.probabilities[::-1], case.groups[::-1])
    np.testing.assert_array_equal(decision.predict(case.probabilities, case.groups), backwards[::-1])


def test_reweighing_equals_aif360():
    case = Scored(1000)
    ours = run("fairness=reweighing").fairness.initial_state(case.evidence)["weights"]
    theirs = Reweighing(**SIDES).fit_transform(case.for_aif360()).instance_weights
    np.testing.assert_allclose(ours[2 * case.groups + case.labels], theirs)
