import re

import numpy as np
import pandas as pd
import pytest
from analysis.synthetic import Builder, frontier, grid, pannekoek, setting
from scipy import stats

from dpfair.analysis import Analysis, published
from dpfair.analysis.demelius import RESULT_TABLES
from dpfair.analysis.demelius_charts import outcome_counts
from dpfair.analysis.names import PARITY
from dpfair.analysis.sizes import smallest_denominator
from dpfair.errors import UserError

HARM, TUNING, ADAPT, USE = "Did privacy harm", "Did tuning", "Did Global-Adapt", "Which setting"


def answer(analysis, question):
    (answers,) = analysis.answers.values()
    return next(found for found in answers if found.question.startswith(question)).findings[0]


def cell(table, row, column):
    return table.frame.loc[(table.frame["Selected by"] == "Accuracy") & (table.frame["Metric"] == row), column].item()


@pytest.fixture(scope="module")
def tuned():
    return Analysis(*grid(experiment="demelius").frames())


def test_the_answers_find_the_planted_effects(tuned):
    assert answer(tuned, HARM).headline == (
        "Yes: it lowered accuracy for “Female” and “Male”, and the true positive rate for “Female” and “Male”. "
        "Between groups, 7 gaps widened."
    )
    assert answer(tuned, TUNING).headline == "Yes for accuracy; 7 gaps narrowed."
    assert answer(tuned, ADAPT).headline == "Yes for accuracy; 7 gaps narrowed."
    assert {"optimizer=dpsgd_global_adapt", "optimizer.lr=0.1", "optimizer.clip=1"} < set(
        answer(tuned, USE).command.split()
    )


def test_the_harm_of_not_tuning_is_told_too(tuned):
    assert re.search(
        r"Left at the best non-private setting, DPSGD gave 7[56]\.\d\d% \(worse\)", str(answer(tuned, HARM))
    )


def test_both_verdicts_stand_side_by_side(tuned):
    assert cell(tuned.table("table_01"), "Accuracy gap", "COMPAS") == "yes (worse)"
    assert cell(tuned.table("table_02"), "Accuracy", "COMPAS") == "yes (better)"
    assert cell(tuned.table("table_09"), "Parity gap", "COMPAS, untuned") == "yes (better)"


def test_a_harm_that_tuning_removes_gets_a_star():
    builder = Builder(noise=0).add(setting("sgd", lr=0.1), 0.8).add(setting(lr=0.1), 0.7).add(setting(lr=0.2), 0.8)
    assert cell(Analysis(*builder.frames()).table("table_02"), "Accuracy", "COMPAS") == "yes* (better)"


def test_no_effect_is_called_no_harm():
    analysis = Analysis(*Builder().add(setting("sgd")).add(setting()).frames())
    assert answer(analysis, HARM).headline == "No group lost as much as a point of accuracy."


@pytest.mark.parametrize(("rows", "verdict"), [(200, "inconclusive"), (5000, "worse")])
def test_a_gap_is_no_surer_than_its_smallest_group(rows, verdict):
    results, groups = Builder().add(setting("sgd"), gap=0.10).add(setting(), gap=0.115).frames()
    groups.loc[groups["group"] == "Female", "rows"] = rows
    verdicts = Analysis(results, groups).table("comparisons").frame.set_index("Metric")["Verdict"]
    assert verdicts["parity gap"] == verdicts["equal opportunity gap"] == verdict


def test_a_rate_of_positives_rests_on_the_positives():
    # 100 rows: 20 true positives, 10 false negatives, 5 false positives.
    group = pd.DataFrame([{"rows": 100, "accuracy": 0.85, "acceptance_rate": 0.25, "precision": 0.8}])
    metrics = (PARITY, "true_positive_rate", "equalized_odds_difference")
    assert [smallest_denominator(group, metric) for metric in metrics] == [100, 30, 30]


def test_one_fold_is_inconclusive_but_seeds_are_replicates():
    def harm(**runs):
        builder = Builder().add(setting("sgd"), 0.9, 0.0, **runs).add(setting(), 0.85, 0.1, **runs)
        return Analysis(*builder.frames())

    assert answer(harm(folds=[0]), HARM).headline == "Inconclusive."
    assert "folds=5" in str(answer(harm(folds=[0]), HARM))
    assert cell(harm(folds=[0]).table("table_01"), "Accuracy", "COMPAS") == "no test (inconclusive)"
    assert answer(harm(folds=[0], seeds=range(5)), HARM).headline.startswith("Yes: it lowered accuracy for “Female”,")


def test_all_six_datasets_give_every_numbered_table_and_figure():
    builder = Builder()
    for dataset in RESULT_TABLES:
        grid(builder, dataset=dataset, experiment="demelius")
    analysis = Analysis(*builder.frames())
    for parts, prefix in ((analysis.tables, "table_"), (analysis.figures, "figure_")):
        assert {int(name.split("_")[1]) for name in parts if name.startswith(prefix)} == set(range(1, 16))
    assert {"table_14_mnist", "table_15_celeba"} < set(analysis.tables)
    assert {"figure_05_celeba", "figure_06_mnist", "figure_09_adult"} < set(analysis.figures)


def test_our_accuracy_is_set_beside_the_papers_with_its_tolerance():
    printed = published.read("demelius_results").set_index(["dataset", "selected_by", "model", "metric"])["mean"]
    builder, shared = Builder(noise=0), {"experiment": "demelius"}
    builder.add(setting("sgd", **shared), printed["compas", "accuracy", "sgd_tuned", "accuracy"] + 0.014)
    builder.add(setting(**shared), printed["compas", "accuracy", "dpsgd_tuned", "accuracy"] - 0.016)
    builder.add(setting(epsilon=1, **shared), 0.5)
    table = Analysis(*builder.frames()).table("demelius_tuned_accuracy").frame
    assert list(table["Difference"]) == pytest.approx([0.014, -0.016])
    assert list(table["Within"]) == [True, False]


def test_another_encoding_is_not_compared_with_the_paper():
    analysis = Analysis(*grid(dataset__encoding="default").frames())
    with pytest.raises(UserError, match="nothing called 'demelius'"):
        analysis.table("demelius")


def test_undefined_and_inapplicable_metrics_are_told_apart():
    results, groups = grid(dataset="mnist").frames()
    results[[PARITY, "equalized_odds_difference", "equal_opportunity_difference"]] = np.nan
    results.loc[(results["optimizer"] == "dpsgd") & (results["fold"] == 2), "precision_difference"] = np.nan
    analysis = Analysis(results, groups)
    assert cell(analysis.table("table_01"), "Parity gap", "MNIST") == "N/A"
    assert cell(analysis.table("table_01"), "Precision gap", "MNIST") == "n.d."
    assert "Parity gap" not in set(analysis.table("table_14").frame["Metric"])
    assert "Undefined gaps: precision." in str(answer(analysis, HARM))


def test_a_users_own_optimizer_and_metric_are_analysed():
    builder = Builder().add(setting("sgd", dataset="mine"), 0.9, brier=0.1, brier_difference=0.0)
    builder.add(setting("my_rule", dataset="mine", optimizer__knob=3), 0.8, brier=0.2, brier_difference=0.1)
    analysis = Analysis(*builder.frames())
    assert list(analysis.table("tuned").frame["brier"]) == ["0.1000 ± 0.0000", "0.2000 ± 0.0000"]
    verdicts = analysis.table("comparisons").frame.set_index("Metric")["Verdict"]
    assert verdicts["brier_difference"] == "worse"
    assert "brier" not in verdicts
    assert "optimizer.knob=3" in answer(analysis, USE).command


def test_the_share_of_positive_labels_is_recovered_from_any_models_rates():
    results, groups = Builder().add(setting()).frames()
    # 100 rows: 20 true positives, 10 false negatives, 5 false positives.
    groups = groups.assign(accuracy=0.85, acceptance_rate=0.25, precision=0.8)
    table = Analysis(results, groups).table("table_04").frame
    assert list(table["Positive share in test"]) == pytest.approx([0.3] * 3)
    assert list(table["Share of test"]) == [1, 0.5, 0.5]


def test_the_heatmap_puts_each_outcome_in_its_cell():
    builder = Builder().add(setting(lr=1), 0.8, 0.1).add(setting(lr=2), 0.9, 0.2).add(setting(lr=3), 0.7, 0.0)
    middle, high, low = Analysis(*builder.frames()).scopes[0].settings
    counts = outcome_counts([(high, middle), (high, middle), (low, middle)]).stack()
    assert counts[counts > 0].to_dict() == {("better", "unfairer"): 2, ("worse", "fairer"): 1}


def test_each_hyperparameters_effect_is_the_planted_one(tuned):
    effects = tuned.table("hyperparameters").frame.set_index(["Method", "Hyperparameter"])
    assert effects.loc[("DPSGD", "optimizer.lr"), "Accuracy"] == pytest.approx(0.06, abs=0.002)
    assert effects.loc[("DPSGD", "optimizer.clip"), "Accuracy"] == pytest.approx(0.02, abs=0.002)
    assert effects.loc[("DPSGD", "optimizer.clip"), "Parity gap"] == pytest.approx(0, abs=0.002)


def test_pannekoeks_tables_equal_scipy_on_the_raw_rows():
    results, groups = pannekoek().frames()
    analysis, test = Analysis(results, groups), results[results["split"] == "test"]
    strict = test[(test["privacy.epsilon"] == 0.1) & (test["privacy.delta"] == 1e-5)]
    plain, fair = (strict.loc[strict["fairness"] == name, "accuracy"] for name in ("none", "reject_option"))
    means = analysis.table("pannekoek_table_1").frame.set_index("Model")
    assert means.loc["DP-NN", "Accuracy (%), ours"] == f"{100 * plain.mean():.2f} ± {100 * plain.std():.2f}"
    assert means.loc["PFLR*", "Accuracy (%), published"] == "74.91 ± 0.40"
    tests = analysis.table("pannekoek_table_2").frame.set_index(["Source", "Model"])
    assert tests.loc[("ours", "DP-NN"), "DPF-NN"].endswith(f"* (t(18) = {stats.ttest_ind(plain, fair).statistic:.1f})")
    t = stats.ttest_ind_from_stats(fair.mean(), fair.std(), 10, 0.7491, 0.004, 10).statistic
    assert tests.loc[("ours", "DPF-NN"), "Logistic equivalent"].endswith(f"(t(18) = {t:.1f})")
    assert tests.loc[("published", "F-NN"), "DPF-NN"] == "-3.73* (t(18) = -3.4)"
    fits = analysis.table("pannekoek_regressions").frame
    assert list(fits["Test"]) == ["F(6, 9)"] * 4
    assert fits.loc[fits["Metric"] == "Accuracy (%)", "Budget matters"].all()


def test_pannekoek_at_another_budget_is_not_tested_against_the_published_private_rows():
    results, groups = pannekoek().frames()
    table = Analysis(results[results["privacy.epsilon"] != 0.1], groups).table("pannekoek_table_1")
    assert "epsilon 1, delta 1e-05" in table.caption
    assert set(table.frame["Model"]) == {"S-NN", "DP-NN", "F-NN", "DPF-NN", "LR", "FairLR"}


def test_the_frontier_opens_with_the_best_method():
    analysis = Analysis(*frontier().frames())
    assert analysis.summary().startswith("Adult: Which method keeps the parity gap within 0.05?")
    assert answer(analysis, "Which method").headline == "DPSGD + thresholds (parity) at bound 0.05."
    assert "use DPSGD + rate constraint" in str(answer(analysis, "Which method"))
    assert answer(analysis, "Did a mitigation").headline == "Yes: 4 of 4 narrowed their gap."


def test_a_sweep_gets_only_the_parts_that_apply_and_its_answers_come_first():
    builder = Builder().add(setting("sgd")).add(setting(epsilon=1)).add(setting(epsilon=2))
    analysis = Analysis(*builder.frames())
    assert [found.answered for found in analysis.answers["COMPAS"]] == [True, True, False, False]
    assert [name[:8] for name in analysis.tables if name.startswith("table")] == ["table_01", "table_04", "table_12"]
    assert list(analysis.figures) == ["epsilon_compas", "groups_compas"]


def test_a_methods_own_defaults_are_not_a_search():
    analysis = Analysis(*Builder().add(setting("sgd", lr=0.01)).add(setting(lr=0.02)).frames())
    assert answer(analysis, USE).headline == "DPSGD."
    assert "best DPSGD" not in analysis.summary()


def test_what_all_rows_share_is_said_once_to_a_reader(tuned):
    table = tuned.table("cost_by_group")
    assert table.note.endswith("Dataset: COMPAS. Budget: epsilon 5, delta 1e-05.")
    assert list(table.frame.columns) == ["Dataset", "Budget", *table.header]


@pytest.mark.parametrize("seed", range(12))
def test_any_part_of_a_study_can_be_analysed(seed):
    generator = np.random.default_rng(seed)
    results, groups = (grid, pannekoek, frontier)[seed % 3]().frames()
    for key in generator.choice(["optimizer", "fairness", "fold", "seed", "optimizer.lr"], 2):
        results = results[results[key].isin(generator.choice(results[key].unique(), 2))]
    runs = len(results) // 2
    results = results.assign(status=np.repeat(generator.choice(["ok", "ok", "ok", "failed", "diverged"], runs), 2))
    results.loc[generator.random(len(results)) < 0.2, generator.choice(["auc_roc", PARITY, "accuracy_difference"])] = (
        np.nan
    )
    analysis = Analysis(results, groups if seed % 4 else None)
    text = analysis.summary() + "".join(table.to_markdown() for table in analysis.tables.values())
    assert "Which setting should I use?" in text
    assert not {"nan", "nan%", "nan.", "None", "inf"} & set(text.replace("None of", "").split())
    assert all(chart.figure().axes for chart in analysis.figures.values())
