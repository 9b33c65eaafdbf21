import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dpfair.analysis import demelius, pannekoek
from dpfair.analysis.names import PARITY
from dpfair.analysis.significance import (
    Summary,
    adjusted,
    corrected,
    pooled_t,
    regression,
    verdicts,
    welch_direction,
)


def test_every_published_verdict_of_demelius_is_recomputed():
    cells = demelius.published_verdicts()
    assert len(cells) == 720
    assert cells["recomputed"].isin(["yes", "yes_eliminated", "no"]).sum() + 9 == 672
    assert list(cells["verdict"]) == list(cells["recomputed"])


def test_every_published_verdict_of_de_oliveira_is_recomputed():
    cells = demelius.de_oliveira_verdicts()
    assert len(cells) == 25
    assert list(cells["table5"]) == list(cells["table5_recomputed"])
    assert list(cells["table6"]) == list(cells["table6_recomputed"])


def test_t_tests_equal_scipy():
    generator = np.random.default_rng(0)
    for _ in range(300):
        first, second = (Summary(generator.normal(), generator.random() + 0.1, generator.integers(2, 12)) for _ in "ab")
        larger, smaller = (
            stats.ttest_ind_from_stats(*first, *second, equal_var=False, alternative=side).pvalue < 0.05
            for side in ("greater", "less")
        )
        assert welch_direction(first, second) == int(larger) - int(smaller)
        t, _, p = pooled_t(first, second)
        assert (t, p) == pytest.approx(tuple(stats.ttest_ind_from_stats(*first, *second)))


def test_constant_results_differ_only_if_their_means_do():
    assert welch_direction(Summary(0.1 + 0.2, 0, 5), Summary(0.3, 0, 5)) == 0
    assert welch_direction(Summary(0.4, 0, 5), Summary(0.3, 0, 5)) == 1
    assert welch_direction(Summary(0.4, 0, 1), Summary(0.3, 0, 1)) == 0


@pytest.mark.parametrize(
    ("metric", "first", "second", "t"),
    [
        ("accuracy", "S-NN", "LR", 2.6),
        ("accuracy", "DP-NN", "DPF-NN", 16.9),
        ("accuracy", "DPF-NN", "PFLR*", 57.6),
        (PARITY, "DP-NN", "DPF-NN", 89.1),
        (PARITY, "F-NN", "FairLR", 15.5),
    ],
)
def test_pannekoeks_printed_t_statistics(metric, first, second, t):
    rows = pannekoek.printed(metric)
    assert pooled_t(rows[first], rows[second])[:2] == (pytest.approx(t, abs=0.05), 18)


def test_correction_for_shared_training_rows():
    differences = np.array([0.010, 0.004, 0.012, 0.007, 0.002])
    assert corrected(differences, 0).p_different == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)
    assert corrected(differences, 1 / 4).p_different == pytest.approx(0.0646, abs=5e-5)


def test_equivalence_equals_statsmodels_without_the_correction():
    weightstats = pytest.importorskip("statsmodels.stats.weightstats")
    for differences in np.random.default_rng(0).normal(0.002, 0.01, (20, 5)):
        expected = weightstats.ttost_paired(differences, np.zeros(5), -0.01, 0.01)[0]
        assert corrected(differences, 0).p_similar == pytest.approx(expected)


def test_one_row_in_a_tiny_group_is_no_evidence_however_steady():
    one_row_in_ten = np.full(5, -0.1)
    assert verdicts([corrected(one_row_in_ten, 1 / 4, rows=10)])[0][0] == "inconclusive"
    assert verdicts([corrected(one_row_in_ten, 1 / 4, rows=10_000)])[0][0] == "worse"


@pytest.mark.parametrize("pairs", [2, 3, 5])
@pytest.mark.parametrize("deviation", [0.003, 0.03])
def test_chance_alone_is_called_a_difference_at_most_one_time_in_twenty(pairs, deviation):
    samples = np.random.default_rng(0).normal(0, deviation, (4000, pairs))
    alarms = sum(corrected(sample, 1 / 4, rows=15_000).p_different < 0.05 for sample in samples)
    assert stats.binomtest(alarms, len(samples), 0.05, alternative="greater").pvalue > 0.01


def test_three_steady_seeds_show_a_large_change():
    assert corrected(np.array([0.118, 0.121, 0.124]), 1 / 4, rows=2000).p_different < 1e-4


def test_adjustment_skips_tests_that_could_not_be_made():
    np.testing.assert_allclose(adjusted([0.01, np.nan, 0.02, 0.04, 0.3]), [0.04, np.nan, 0.04, 0.16 / 3, 0.3])


def test_all_four_verdicts():
    wobble = np.array([-2, -1, 0, 1, 2]) * 1e-3
    samples = [0.05 + wobble, -0.05 + wobble, wobble, 50 * wobble, np.array([0.5])]
    found = [verdict for verdict, _ in verdicts([corrected(sample, 1 / 4) for sample in samples])]
    assert found == ["better", "worse", "similar", "inconclusive", "inconclusive"]


@pytest.mark.parametrize("dropped", [0, 3])
def test_regression_equals_statsmodels(dropped):
    formula = pytest.importorskip("statsmodels.formula.api")
    cells = pd.DataFrame(itertools.product((0.1, 1, 10, 100), (1e-2, 1e-3, 1e-4, 1e-5)), columns=["epsilon", "delta"])
    cells = cells.assign(y=np.random.default_rng(0).normal(size=16) + np.log10(cells["epsilon"])).iloc[dropped:]
    oracle = formula.ols("y ~ C(epsilon) + C(delta)", cells).fit()
    found = regression(cells["y"], cells["epsilon"], cells["delta"])
    assert found == pytest.approx((oracle.fvalue, 6, 9 - dropped, oracle.f_pvalue, oracle.rsquared))


def test_a_saturated_regression_is_no_test():
    assert regression([1, 2, 4], [0.1, 1, 10], [1e-5] * 3) is None
