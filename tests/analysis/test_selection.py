import numpy as np
import pandas as pd
import pytest
from analysis.synthetic import Builder, grid, setting

from dpfair.analysis import Analysis
from dpfair.analysis.questions import Findings
from dpfair.analysis.selection import panels_of
from dpfair.analysis.settings import scopes_of
from dpfair.text import read_csv, write_csv


def panels(builder):
    return panels_of(scopes_of(*builder.frames()))


def tuned_rate(builder):
    (panel,) = panels(builder)
    return float(panel.tuned("dpsgd").config["optimizer.lr"])


@pytest.mark.parametrize("score", ["accuracy", "auc_roc", "auc_pr"])
def test_selection_equals_a_plain_groupby(score):
    results, groups = grid(Builder(noise=0.1), others=[(5, "tanh"), (10, "relu")]).frames()
    models = Findings(panels_of(scopes_of(results, groups))[0]).models
    keys = ["optimizer.lr", "optimizer.epochs"]
    validation = results[results["split"] == "validation"]
    baseline = validation[validation["optimizer"] == "sgd"].groupby(keys)[score].mean().idxmax()
    private = validation[validation["optimizer"] == "dpsgd"].groupby([*keys, "optimizer.clip"])[score].mean()
    expected = {
        "dpsgd_tuned": private.idxmax(),
        "dpsgd_untuned_best_c": (*baseline, private[baseline].idxmax()),
        "dpsgd_untuned_worst_c": (*baseline, private[baseline].idxmin()),
    }
    for name, values in expected.items():
        assert tuple(float(models[score, name].config[key]) for key in [*keys, "optimizer.clip"]) == values
    test = results[(results["split"] == "test") & (results["optimizer"] == "sgd")].set_index(keys).sort_index()
    assert models[score, "sgd_tuned"].std(score) == pytest.approx(np.std(test.loc[baseline, score]))


def test_the_test_split_never_chooses():
    builder = Builder().add(setting(lr=0.1), 0.99, validation=(0.7, 0)).add(setting(lr=0.2), 0.5, validation=(0.8, 0))
    assert tuned_rate(builder) == 0.2


@pytest.mark.parametrize("status", [None, "failed", "diverged"])
def test_a_setting_does_not_win_on_fewer_folds(status):
    builder = Builder().add(setting(lr=0.1), 0.8).add(setting(lr=0.2), 0.9, folds=[0, 1])
    if status:
        builder.add(setting(lr=0.2), folds=[2, 3, 4], status=status)
    assert tuned_rate(builder) == 0.1


def test_settings_that_often_diverge_do_not_outvote_a_stable_one():
    builder = Builder().add(setting(lr=0.1), 0.8)
    for lr in (0.2, 0.3):
        builder.add(setting(lr=lr), 0.9, folds=[0]).add(setting(lr=lr), folds=[1, 2, 3, 4], status="diverged")
    assert tuned_rate(builder) == 0.1


def test_extra_runs_neither_help_a_setting_nor_shut_out_the_rest():
    builder = Builder().add(setting(lr=0.1), 0.80, folds=[0]).add(setting(lr=0.2), 0.82, folds=[0])
    builder.add(setting(lr=0.3), 0.78, folds=[0]).add(setting(lr=0.3), 0.99, folds=[1, 2])
    assert tuned_rate(builder) == 0.2


def test_budgets_are_never_pooled():
    builder = Builder().add(setting("sgd"), 0.9)
    builder.add(setting(epsilon=1), 0.6).add(setting(epsilon=5), 0.8).add(setting(epsilon=5, delta=1e-3), 0.85)
    found = {tuple(panel.budget): round(panel.tuned("dpsgd").mean("accuracy"), 2) for panel in panels(builder)}
    assert found == {(1, 1e-5): 0.6, (5, 1e-5): 0.8, (5, 1e-3): 0.85}


@pytest.mark.parametrize("key", ["dataset", "dataset.path", "dataset.groups", "dataset.target", "dataset.encoding"])
def test_datasets_and_groupings_are_never_pooled(key):
    builder = Builder().add(setting() | {key: "one"}, 0.6).add(setting() | {key: "two"}, 0.8)
    found = panels(builder)
    assert [round(panel.tuned("dpsgd").mean("accuracy"), 2) for panel in found] == [0.6, 0.8]
    assert [round(panel.tuned("dpsgd").groups()["accuracy"].mean(), 2) for panel in found] == [0.6, 0.8]
    assert found[0].label != found[1].label


def test_a_mitigated_setting_is_not_tuned_dpsgd():
    assert tuned_rate(Builder().add(setting(lr=0.1), 0.8).add(setting(lr=0.2, fairness="reweighing"), 0.9)) == 0.1


def test_row_order_repeats_and_a_trip_through_csv_change_nothing(tmp_path):
    frames = grid(dataset__group_features=False, dataset__positive="1").frames()
    expected = Analysis(*frames)
    write_csv(frames[0].sample(frac=1, random_state=0), tmp_path / "results.csv")
    results = read_csv(tmp_path / "results.csv")
    found = Analysis(pd.concat([results, results.head(40).assign(status="failed")]), frames[1])
    assert found.summary() == expected.summary()
    assert found.table("table_12").cells == expected.table("table_12").cells
