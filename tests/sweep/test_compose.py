import itertools
import shlex
from collections import Counter

import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from dpfair.errors import UserError
from dpfair.sweep.catalog import CONF, Catalog
from dpfair.sweep.compose import compose_runs
from dpfair.sweep.options import GROUPS


def runs(line, *config_dirs):
    return compose_runs(shlex.split(line), config_dirs).runs


def methods(line, *config_dirs):
    return Counter(run.optimizer.name for run in runs(line, *config_dirs))


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["optimizer=dpsgd_global_adapt", "optimizer.lr=1e-3", "privacy=strict", "model.hidden=[64, 32]"],
        ["model=small_mlp", "++optimizer.clip=0.5", "optimizer.lr=${optimizer.clip}", "privacy.delta=1E-6"],
    ],
)
def test_a_setting_equals_stock_hydras(overrides):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        stock = OmegaConf.to_container(compose("config", overrides), resolve=True)
    (run,) = compose_runs(overrides).runs
    for group in GROUPS:
        ours = getattr(run, group)
        assert stock[group].pop("_target_") == f"{type(ours).__module__}.{type(ours).__name__}"
        assert ours == type(ours)(name=ours.name, **stock[group])


@pytest.mark.parametrize("name", Catalog().names("experiment"))
def test_every_shipped_experiment_composes(name):
    found = runs(f"experiment={name}")
    assert len(set(found)) == len(found) > 1


def test_a_grid_is_the_product_without_duplicates():
    found = runs("optimizer=sgd,dpsgd optimizer.lr=0.1,0.10,0.2 optimizer.clip=1,2 privacy.epsilon=1,3 seed=range(2)")
    private = [run for run in found if run.privacy]
    assert {(r.optimizer.lr, r.optimizer.clip, r.privacy.epsilon, r.seed) for r in private} == set(
        itertools.product([0.1, 0.2], [1, 2], [1, 3], [0, 1])
    )
    assert (len(private), len(found)) == (16, 20)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("folds=1", [(0, 5)]),
        ("folds=3", [(0, 3), (1, 3), (2, 3)]),
        ("folds=5 fold=1,3", [(1, 5), (3, 5)]),
    ],
)
def test_folds(line, expected):
    assert [(run.fold, run.folds) for run in runs(line)] == expected


def test_a_null_rate_and_the_rate_that_it_stands_for_are_one_run():
    runs = compose_runs(["optimizer=sgd", "optimizer.lr=null,0.003", "model=mlp,logistic"]).runs
    assert sorted((run.model.name, run.optimizer.lr) for run in runs) == [
        ("logistic", 0.003),
        ("logistic", 0.02),
        ("mlp", 0.003),
    ]


def test_hydras_sweep_functions():
    assert [run.seed for run in runs("seed=sort(choice(3,1,2))")] == [1, 2, 3]
    assert [run.model.hidden for run in runs("model.hidden=[4,2],[8],16")] == [(4, 2), (8,), (16,)]
    assert set(methods("optimizer=glob(dpsgd_global*)")) == {"dpsgd_global", "dpsgd_global_adapt"}


@pytest.mark.parametrize("dataset", ["adult", "lsac", "compas"])
def test_demelius_grid(dataset):
    found = runs(f"experiment=demelius dataset={dataset}")
    assert Counter(run.optimizer.name for run in found) == {"sgd": 640, "dpsgd": 1920, "dpsgd_global_adapt": 1920}
    assert {(r.dataset.encoding, r.model.hidden, r.optimizer.schedule, r.optimizer.sampling) for r in found} == {
        ("demelius", (256, 256), "constant", "whole_epochs")
    }
    assert {(r.privacy.epsilon, r.privacy.delta, r.privacy.accountant) for r in found if r.privacy} == {
        (5, 1e-5, "rdp")
    }
    assert {r.optimizer.z for r in found if r.optimizer.name == "dpsgd_global_adapt"} == {100}


@pytest.mark.parametrize(
    ("dataset", "model", "delta"), [("acs_employment", "mlp", 1e-5), ("mnist", "cnn", 1e-6), ("celeba", "cnn", 1e-6)]
)
def test_demelius_search_gives_every_method_the_same_fifty(dataset, model, delta):
    found = runs(f"experiment=demelius dataset={dataset} folds=1")
    drawn = {}
    for run in found:
        own = run.optimizer
        drawn.setdefault(own.name, []).append((own.lr, own.batch_size, own.epochs, own.update, run.model.activation))
    assert [len(settings) for settings in drawn.values()] == [50, 150, 150]
    assert len(set(drawn["sgd"])) == 50
    assert set(drawn["sgd"]) == set(drawn["dpsgd"]) == set(drawn["dpsgd_global_adapt"])
    assert {(run.model.name, run.privacy.delta) for run in found if run.privacy} == {(model, delta)}
    alone = runs(f"experiment=demelius dataset={dataset} folds=1 optimizer=dpsgd")
    assert set(alone) == {run for run in found if run.optimizer.name == "dpsgd"}


def test_the_command_line_replaces_an_experiments_axis():
    assert methods("experiment=demelius folds=1 optimizer.epochs=1 optimizer=dpsgd") == {"dpsgd": 96}
    assert {run.optimizer.steps for run in runs("experiment=demelius folds=1 optimizer.steps=7")} == {7}
    assert {run.privacy.epsilon for run in runs("experiment=demelius optimizer=dpsgd privacy=strong")} == {1}
    assert {run.model.hidden for run in runs("experiment=demelius optimizer=sgd model=small_mlp")} == {(6, 6)}
    assert methods("experiment=demelius folds=1 optimizer=dpsgd ~optimizer.clip") == {"dpsgd": 128}


UNION = """
    grid:
      - {optimizer: sgd}
      - {optimizer: dpsgd, privacy.epsilon: [1, 2]}
      - {optimizer: dpsgd, privacy.epsilon: [1, 2], fairness: thresholds, fairness.bound: [0.01, 0.02, 0.03]}
"""


@pytest.mark.parametrize(
    ("line", "count", "epsilons"),
    [
        ("", 9, {None, 1, 2}),
        ("optimizer=dpsgd", 8, {1, 2}),
        ("optimizer=dpsgd_global", 8, {1, 2}),
        ("optimizer=sgd", 4, {None}),
        ("fairness=thresholds", 9, {None, 1, 2}),
        ("privacy.epsilon=3", 5, {None, 3}),
    ],
)
def test_a_typed_choice_adds_no_stray_runs_to_a_union(project, line, count, epsilons):
    project.write("conf/experiment/union.yaml", UNION)
    found = runs(f"experiment=union {line}", "conf")
    assert len(found) == count
    assert {run.privacy and run.privacy.epsilon for run in found} == epsilons
    assert {run.fairness.bound for run in found if run.fairness.name != "none"} == {0.01, 0.02, 0.03}


def test_an_experiment_in_hydras_usual_form(project):
    project.write(
        "conf/experiment/usual.yaml",
        """\
        # @package _global_
        defaults:
          - override /optimizer: dpsgd_global
          - override /hydra/launcher: submitit_slurm
        workers: 1
        optimizer: {clip: 0.5}
        hydra:
          mode: MULTIRUN
          sweep: {dir: there}
          launcher: {partition: long, setup: [module load cuda]}
          sweeper:
            params:
              optimizer.lr: 0.1,0.2
        """,
    )
    composed = compose_runs(["+experiment=usual"], ["conf"], multirun=False)
    assert [(run.optimizer.name, run.optimizer.clip, run.optimizer.lr) for run in composed.runs] == [
        ("dpsgd_global", 0.5, 0.1),
        ("dpsgd_global", 0.5, 0.2),
    ]
    assert (composed.options.workers, composed.options.out.name) == (1, "there")
    assert (composed.slurm.partition, composed.slurm.setup) == ("long", ("module load cuda",))
    assert compose_runs(["experiment=usual", "hydra/launcher=basic"], ["conf"]).slurm is None


def test_a_random_search_is_seeded_log_uniform_and_grows():
    line = "optimizer.lr=tag(log,interval(1e-4,1)) optimizer.batch_size=int(interval(10,20))"
    rates = [run.optimizer.lr for run in runs(f"{line} samples=400")]
    assert len(rates) == 400 and min(rates) >= 1e-4 and max(rates) <= 1
    assert 160 < sum(rate < 1e-2 for rate in rates) < 240
    assert runs(f"{line} samples=20") == runs(f"{line} samples=400")[:20] != runs(f"{line} samples=20 search_seed=1")
    assert len(runs("optimizer.lr=0.1,0.2,0.3 optimizer.clip=1,2,3 seed=0,1 samples=4")) == 8


TEXTS = """
    from pathlib import Path
    from dpfair.fairness.metrics import Metrics

    class Texts(Metrics):
        text: str | None = None
        texts: tuple[str, ...] = ()
        path: Path | None = None
"""


@pytest.mark.parametrize(
    "text",
    [">50K", "größe", "true", "007", "1e3", "a b", "O'Brien", "x=y", ",", "log(income)", "[kg]", r"C:\a\b", "#1"],
)
def test_text_arrives_as_it_was_typed(project, text):
    project.write("texts.py", TEXTS)
    project.write("conf/metrics/texts.yaml", "_target_: texts.Texts")
    (run,) = compose_runs(["metrics=texts", f"metrics.text={text}", f"metrics.path={text}"], ["conf"]).runs
    assert run.metrics.text == str(run.metrics.path) == text


def test_lists_and_quotes_of_text(project):
    project.write("texts.py", TEXTS)
    project.write("conf/metrics/texts.yaml", "_target_: texts.Texts")
    overrides = ["metrics=texts", "metrics.texts=[größe, 007,'a,b',O'Brien]", "metrics.text='a,b',>1,null"]
    found = compose_runs(overrides, ["conf"]).runs
    assert found[0].metrics.texts == ("größe", "007", "a,b", "O'Brien")
    assert [run.metrics.text for run in found] == ["a,b", ">1", None]


def test_an_escaped_interpolation_stays_text(project):
    project.write("texts.py", TEXTS)
    project.write("conf/metrics/texts.yaml", "_target_: texts.Texts")
    overrides = ["metrics=texts", r"metrics.text='\${seed}'", r"metrics.texts=['\${seed}','${model.name}']"]
    (run,) = compose_runs(overrides, ["conf"]).runs
    assert (run.metrics.text, run.metrics.texts) == ("${seed}", ("${seed}", "mlp"))


def test_an_unused_key_is_dropped_with_a_notice():
    composed = compose_runs(["optimizer=sgd", "optimizer.clip=1,2", "privacy.epsilon=1", "fairness.bound=0.1"])
    assert len(composed.runs) == 1
    assert [notice.split()[0] for notice in composed.notices] == ["optimizer.clip", "privacy.epsilon", "fairness.bound"]
    assert compose_runs(["optimizer=sgd,dpsgd", "optimizer.clip=1,2"]).notices == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("optimizer.lrr=1", "no key optimizer.lrr. Did you mean optimizer.lr?"),
        ("epsilon=1", "Did you mean privacy.epsilon?"),
        ("optimizer=sgd privacy.epsilom=1", "Did you mean privacy.epsilon?"),
        ("optimiser=sgd", "Did you mean optimizer?"),
        ("optimizer=DPSGD", "Did you mean dpsgd? The choices: dpsgd"),
        ("optimizer=soft_clip", "--config-dir the folder that holds optimizer/soft_clip.yaml"),
        ("optimizer.update=adm", "optimizer.update=adm: it should be 'sgd' or 'adam'. Did you mean adam?"),
        ("optimizer.lr=0.1,-1", "optimizer.lr=-1: it should be greater than 0"),
        ("optimizer.lr=true", "optimizer.lr=true: it should be a number"),
        ("model.hidden=[4,true]", "should be a number"),
        ("optimizer.clip=inf", "optimizer.clip=inf"),
        ("optimizer.lr=nan", "optimizer.lr=nan"),
        ("optimizer.lr=${nowhere}", "cannot be resolved"),
        ("out=${hydra:runtime.choices.dataset}", "${dataset.name}"),
        ("out=${dataset}", "valid path"),
        ("out=", "give a folder"),
        ("optimizer.lr.x=1", "optimizer.lr"),
        ("optimizer.lr", "KEY=VALUE"),
        ("optimizer.lr=interval(0.1,1)", "add samples="),
        ("seed=range(0)", "no values"),
        ("seed=-1", "seed=-1"),
        ("folds=3 fold=3", "counted from 0"),
        ("device=gpu", "use auto, cpu"),
        ("workers=1,2", "cannot be swept"),
        ("dataset.path=loans.csv", "dataset=compas has no key dataset.path"),
        ("dataset=table", "dataset.path=..."),
        ("hydra/launcher=slurm hydra.launcher.partiton=a", "Did you mean partition?"),
        ("hydra.launcher.partition=a", "Add hydra/launcher=slurm"),
        ("hydra/launcher=slrum", "Did you mean slurm?"),
    ],
)
def test_bad_input_names_the_cause_and_the_fix(line, message):
    with pytest.raises(UserError) as raised:
        runs(line)
    assert message in str(raised.value)


@pytest.mark.parametrize("line", ["optimizer.lr=0.1,0.2", "experiment=demelius"])
def test_a_sweep_needs_multirun(line):
    with pytest.raises(UserError, match="Add --multirun"):
        compose_runs([line], multirun=False)


@pytest.mark.parametrize(
    "line",
    [
        "seed=range(1000000000000)",
        "seed=shuffle(range(1000000000000))",
        "seed=range(1000) optimizer.batch_size=range(1,1000) optimizer.steps=range(1,1000)",
        "experiment=demelius seed=range(1000)",
        "optimizer.lr=interval(0.1,1) samples=1000000000",
        "optimizer.lr=interval(0.1,1) samples=150000 folds=5",
    ],
)
def test_a_grid_past_the_limit_is_refused_before_any_run_is_built(line, monkeypatch):
    monkeypatch.delattr("dpfair.sweep.compose.Run")
    with pytest.raises(UserError, match="200,000"):
        runs(line)


@pytest.mark.parametrize("name", ["basic", "joblib", "submitit_slurm", "slurm"])
def test_launcher_spellings(name):
    composed = compose_runs([f"hydra/launcher={name}", "hydra.launcher.n_jobs=3", "hydra.sweep.dir=there"])
    assert (composed.slurm is not None, composed.options.workers, str(composed.out)) == ("slurm" in name, 3, "there")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("optimizer/dpsgd", "clip: 2", "would be ignored"),
        ("optimizer/mine", "clip: [", "cannot be read"),
        ("optimizer/mine", "- 1", "must hold keys"),
        ("optimizer/mine", "clip: 2", "needs `_target_"),
        ("optimizer/mine", "defaults: [nothing]", "cannot be composed"),
        ("optimizer/mine", "_target_: absent.Rule", "cannot be imported"),
        ("optimizer/mine", "_target_: pathlib.Path", "must be a subclass"),
        ("optimizer/mine", "defaults: [dpsgd]\nclipp: 2", "Did you mean clip?"),
        ("optimizer/mine", "defaults: [dpsgd]\nclip: yes", "should be a number"),
        ("experiment/mine", "gird: {seed: [1]}", "Did you mean grid?"),
        ("experiment/mine", "grid: {optimizer.lrr: [1]}", "which the experiment sets"),
        ("experiment/mine", "options: {model/mpl: {hidden: [1]}}", "Did you mean mlp?"),
        ("experiment/mine", "datasets: {adlut: {set: {seed: 1}}}", "Did you mean adult?"),
        ("experiment/mine", "search: {samples: 2, over: [optimizer.lr]}", "not an axis"),
    ],
)
def test_a_users_bad_yaml(project, name, text, message):
    project.write(f"conf/{name}.yaml", text)
    with pytest.raises(UserError) as raised:
        runs(name.replace("/", "="), "conf")
    assert message in str(raised.value)
