import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

import dpfair
from dpfair import aggregate, train
from dpfair.errors import UserError
from dpfair.sweep import twin
from dpfair.sweep.progress import Progress
from dpfair.sweep.summary import show_notices


@pytest.fixture
def printed(project, capsys):
    def run(*arguments):
        capsys.readouterr()
        assert train.main(arguments) == 0
        return capsys.readouterr().out

    return run


def row(text, after, label):
    return re.search(rf"^{label} +(.*)", text[text.index(after) :], re.MULTILINE)[1].split()


def test_the_headline_command_shows_what_privacy_cost_each_group(project):
    command = [sys.executable, "-X", "importtime", "-m", "dpfair.train", "dataset=compas", "optimizer=dpsgd"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"torch", "opacus", "sklearn", "scipy.stats", "matplotlib", "seaborn", "submitit"}
    assert max(map(len, done.stdout.splitlines())) <= 80
    results = project.results("outputs/compas")
    assert list(results["optimizer"]) == ["dpsgd", "dpsgd"]
    assert f"Epsilon spent: {results['epsilon_spent'][0]:.3f}" in done.stdout
    assert "Positive class: 1" in done.stdout and "not private" in done.stdout
    private = pd.read_csv("outputs/compas/groups.csv").query("split == 'test' and group == 'Female'").iloc[0]
    plain = dpfair.run("optimizer=sgd").groups.query("split == 'test' and group == 'Female'").iloc[0]
    interval = f"({private['accuracy_low']:.3f}-{private['accuracy_high']:.3f})".replace("0.", ".")
    assert row(done.stdout, "", "Female")[:3] == [str(private["rows"]), f"{private['accuracy']:.3f}", interval]
    assert row(done.stdout, "What privacy cost", "Female")[1:] == [
        f"{plain['accuracy']:.3f}",
        f"{private['accuracy']:.3f}",
        f"{private['accuracy'] - plain['accuracy']:+.3f}",
    ]


def test_a_dear_twin_gives_way_to_a_command_that_works(project, printed, monkeypatch):
    assert "privacy cost" not in printed(*project.quick, "compare=false")
    monkeypatch.setattr(twin, "_CHEAP_SECONDS", 0)
    text = printed(*project.quick, "optimizer=dpsgd_global")
    assert "without privacy" not in text
    text = printed(*shlex.split(re.search(r"python -m dpfair.train (.*)", text)[1]))
    assert "1 stored, 1 to train" in text and "without privacy" in text


def test_a_sweeps_summary_selects_on_validation_and_gives_each_notice_once(project, printed):
    text = printed("-m", *project.quick, "optimizer.lr=0.001,0.03,0.3,3", "folds=2", "privacy.delta=0.01")
    means = project.results().groupby(["split", "optimizer.lr"])["accuracy"].mean()
    best = means["validation"].idxmax()
    assert row(text, "", "dpsgd")[1:4] == ["4", f"{means['validation', best]:.3f}", f"{means['test', best]:.3f}"]
    assert f"optimizer.lr={best:g}" in text
    assert text.count("privacy.delta=0.01") == 1
    assert max(map(len, text.splitlines())) <= 80


def test_users_text_stays_text_and_fits(project, printed):
    names = ["[bold]x[/]", "=1+1", "\x1b[2Jwiped", "overall", "長い名前" * 9, ""]
    frame = pd.DataFrame({"x": [1, 2, 3] * 300, "team": names * 150, "paid": [">50K", "<=50K", "<=50K", ">50K"] * 225})
    frame.to_csv("pay.csv", index=False)
    table = ["dataset=table", "dataset.path=pay.csv", "dataset.target=paid", "dataset.positive=>50K"]
    text = printed(*table, "dataset.groups=[team]", "optimizer=sgd", "optimizer.steps=5")
    assert "[bold]x[/]" in text and "\x1b" not in text and "Positive class: >50K" in text and "(no group)" in text
    assert max(len(line) + len(re.findall("[長い名前]", line)) for line in text.splitlines()) <= 80
    assert ",=1+1" not in Path("outputs/table-pay/groups.csv").read_text(encoding="utf-8")


def test_a_model_that_has_learnt_nothing_is_pointed_out(project, printed):
    assert "chance" in printed("model=logistic", "optimizer.lr=1e-30", "optimizer.steps=1", "compare=false")
    assert "chance" not in printed("model=logistic", "compare=false")


def test_a_run_that_diverges_is_a_result(project, printed):
    text = printed(
        *project.quick, "optimizer=sgd", "optimizer.update=sgd", "model.activation=relu", "optimizer.lr=1e30"
    )
    assert "1 run diverged" in text
    assert list(project.results()["status"]) == ["diverged", "diverged"]


def test_a_dry_run_counts_and_writes_nothing(printed):
    text = printed("--multirun", "experiment=demelius", "dry_run=true", "workers=2")
    assert "896 settings, 4,480 runs" in text and re.search(r"packs for 2 workers.*estimated time \d", text)
    assert not Path("outputs").exists()


def test_cfg_job_shows_the_config_even_with_required_keys_unset(printed):
    config = yaml.safe_load(printed("dataset=table", "optimizer.lr=0.5", "--cfg", "job"))
    assert (config["dataset"]["path"], config["optimizer"]["lr"], config["folds"]) == ("???", 0.5, 1)
    assert yaml.safe_load(printed("--cfg", "job", "--package", "privacy", "privacy=strong"))["epsilon"] == 1


def test_the_commands_in_the_help_compose(printed):
    text = printed("--help", "--config-dir", "conf")
    assert "trouble" in text
    commands = re.findall(r"^  python -m dpfair.(\w+) (.*)", text.replace("\\\n", ""), re.MULTILINE)
    assert len(commands) == 5
    for line in [line for name, line in commands if name == "train"]:
        assert "optimizer:" in printed(*shlex.split(line), "--cfg", "job")


@pytest.mark.parametrize(
    ("command", "arguments", "message"),
    [("train", ["optimizer.lrr=1"], "optimizer.lr"), ("train", ["--sweep"], "--help"), ("aggregate", ["no"], "no")],
)
def test_bad_input_is_one_short_message(project, command, arguments, message):
    done = project.command(*arguments, command=command)
    assert done.returncode == 2 and message in done.stderr and len(done.stderr.splitlines()) == 1


def test_an_experiment_ends_in_a_report_and_aggregate_says_what_is_missing(project, printed, capsys):
    project.write("conf/experiment/small.yaml", "grid: {optimizer: [sgd, dpsgd]}")
    printed("-m", "--config-dir", "conf", "experiment=small", *project.quick)
    Path("study/report.html").unlink()
    kept = set(Path("study/store/runs").iterdir())
    printed("-m", *project.quick, "seed=1,2,3")
    assert not Path("study/report.html").exists()
    for file in set(Path("study/store/runs").iterdir()) - kept:
        file.unlink()
    last = Path("study/results.csv").read_bytes()
    assert aggregate.main(["study"]) == 0
    text = capsys.readouterr().out
    assert "missing: 3 runs of dataset=compas optimizer=dpsgd" in text and "seed=1,2,3" in text
    assert Path("study/report.html").exists() and Path("study/results.csv").read_bytes() == last
    assert len(pd.read_csv("study/all_results.csv")) == 4


def test_aggregate_replaces_no_input_and_no_strangers_file(project, monkeypatch):
    monkeypatch.setattr(dpfair.Study, "report", lambda study, out: out)
    dpfair.run(project.quick)
    mine = project.write("mine/results.csv", "mine")
    for out in ("mine", "shipped"):
        aggregate.main(["study", "--out", out])
    assert mine.read_text() == "mine" and Path("mine/all_results.csv").exists()
    written = {path: path.stat().st_mtime_ns for path in Path("shipped").iterdir()}
    aggregate.main(["shipped"])
    assert {path: path.stat().st_mtime_ns for path in Path("shipped").iterdir()} == written
    for file in Path("study/store/runs").iterdir():
        file.unlink()
    with pytest.raises(UserError, match="No run has finished"):
        aggregate.main(["study"])


def test_run_takes_a_data_frame_and_resumes(project, capsys):
    frame = pd.DataFrame({"x": [1, 2, 3] * 200, "sex": ["f", "m"] * 300, "y": ["a", "b", "b"] * 200})
    overrides = [*project.quick, "dataset.target=y", "dataset.positive=a", "dataset.groups=[sex]", "optimizer=sgd"]
    dpfair.run(overrides, data=frame)
    assert dpfair.run([*overrides, "seed=0,1"], data=frame).finished == 2
    assert "1 stored, 1 to train" in capsys.readouterr().out


def test_the_bar_estimates_time_from_work_and_not_from_runs(capsys, monkeypatch):
    clock = iter([0.0, 60.0])
    monkeypatch.setattr("dpfair.sweep.progress.time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    progress = Progress(total_runs=10, total_seconds=100)
    progress.runs, progress.seconds = 1, 75
    progress.show()
    assert capsys.readouterr().err == "75%  1/10 runs, 20 s left\n"


def test_a_notice_that_runs_repeat_with_other_figures_is_shown_once(capsys):
    show_notices(["It reached about 0.06.", "It reached about 0.07.", "Left out 3 rows.", "Left out 4 rows."])
    assert capsys.readouterr().out.splitlines() == [
        "Note: It reached about 0.06.",
        "Note: Left out 3 rows.",
        "Note: Left out 4 rows.",
        "Note: 1 more in dpfair.load(folder).notices.",
    ]


def test_the_package_itself_names_its_commands():
    listed = subprocess.run([sys.executable, "-m", "dpfair"], capture_output=True, text=True).stderr
    assert re.findall(r"python -m dpfair\.(\w+)", listed) == ["train", "aggregate", "release", "predict", "audit"]
