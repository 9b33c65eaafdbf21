"""examples/extension, used as a researcher would: copied into a folder of their own."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import dpfair
from dpfair import audit, train
from dpfair.runs.plan import plan
from dpfair.sweep.compose import compose_runs

EXAMPLE = Path(__file__).parents[2] / "examples" / "extension"
SWEEP = ["experiment=soft", "seed=0,1", "optimizer.gain=4", "optimizer.steps=20", "dataset.rows=2000", "out=study"]


@pytest.fixture
def mine(project):
    shutil.copytree(EXAMPLE, "mine", ignore=shutil.ignore_patterns("__pycache__"))
    return Path("mine")


def test_all_four_work_in_a_sweep_and_its_report(mine):
    results = dpfair.run(SWEEP, config_dir=mine / "conf").results
    assert set(results["status"]) == {"ok"} and len(results) == 3 * 2 * 2 * 2
    assert (results["accuracy"] > 0.6).all() and (results["brier"] < 0.25).all()
    assert results.query("optimizer == 'soft_clip'")["epsilon_spent"].between(0.99, 1).all()
    groups = pd.read_csv("study/groups.csv").query("kind == 'group'")["brier"].to_numpy().reshape(-1, 2)
    assert list(results["brier_difference"]) == pytest.approx(list(abs(groups[:, 0] - groups[:, 1])))
    report = Path("study/report.html").read_text(encoding="utf-8")
    assert all(name in report for name in ("soft_clip", "residual", "brier", "two_rules"))


def test_a_single_run_prints_the_metric_for_each_group(mine, capsys):
    train.main(["--config-dir", "mine/conf", "dataset=two_rules", "metrics=brier", "optimizer.steps=5", "out=study"])
    brier = pd.read_csv("study/groups.csv").query("split == 'test' and group == 'minority'")["brier"].item()
    assert f"{brier:.3f}" in capsys.readouterr().out.partition("brier")[2].splitlines()[3]


@pytest.mark.parametrize(
    ("file", "choice"),
    [
        ("soft_clip.py", "optimizer=soft_clip"),
        ("residual.py", "model=residual"),
        ("brier.py", "metrics=brier"),
        ("two_rules.py", "dataset=two_rules"),
    ],
)
def test_an_edit_outdates_only_that_extensions_results(project, mine, capsys, file, choice):
    group, _, name = choice.partition("=")
    built_in = {"optimizer": "dpsgd", "model": "mlp", "metrics": "default", "dataset": "compas"}[group]
    overrides = [*project.quick, f"{choice},{built_in}"]
    dpfair.run(overrides, config_dir=mine / "conf")
    with (mine / file).open("a") as source:
        source.write("EDITED = True\n")
    loaded = dpfair.load("study")
    assert loaded.finished == 1 and name not in set(loaded.results.get(group, [])) and file in loaded.notices[0]
    capsys.readouterr()
    assert dpfair.run(overrides, config_dir=mine / "conf").finished == dpfair.load("study").finished == 2
    assert "1 stored, 1 to train" in capsys.readouterr().out


def test_a_file_becomes_a_dataset_with_yaml_alone(project):
    project.write(
        "people.csv", "\n".join(["age,sex,paid", *(f"{n % 5},{'fm'[n % 2]},{n % 5 > 2}" for n in range(900))])
    )
    project.write("conf/dataset/people.yaml", "defaults: [table]\npath: people.csv\ntarget: paid\ngroups: [sex]")
    results = dpfair.run(["dataset=people", "optimizer=sgd"], config_dir="conf").results
    assert list(results["dataset"]) == ["people"] * 2 and list(results["accuracy"]) == [1, 1]


def test_the_rule_trains_in_stacks_on_the_fast_engine(mine):
    plans = [plan(run) for run in compose_runs(["optimizer=soft_clip", "optimizer.gain=1,4"], [mine / "conf"]).runs]
    assert plans[0].stack == plans[1].stack and plans[0].recipe.architecture.network


def test_the_audit_passes_the_rule_and_one_that_breaks_its_bound_is_refused(mine, capsys):
    assert audit.main(["--config-dir", "mine/conf", "optimizer=soft_clip"]) == 0
    assert "optimizer=soft_clip" in capsys.readouterr().out
    rule = mine / "soft_clip.py"
    rule.write_text(rule.read_text().replace("return self.clip *", "return 2 * self.clip *"))
    with pytest.raises(dpfair.UserError, match="not private"):
        dpfair.run(["optimizer=soft_clip"], config_dir=mine / "conf")
