"""However runs are packed, shared, interrupted or split, each gives the result that it gives alone."""

import itertools

import pytest
from toy import DEVICES, RULES, run, runs

from dpfair.engine import trainer
from dpfair.engine.step import Step
from dpfair.runs import execute as module
from dpfair.runs.execute import execute
from dpfair.runs.plan import plan

SMALL = "model.hidden=[6] optimizer.batch_size=256"


def results(some, device="cpu", **options):
    outcomes = list(execute(some, device, **options))
    assert len(outcomes) == len(some)
    return {outcome.run: (outcome.status, outcome.notices, outcome.rows + outcome.groups) for outcome in outcomes}


def assert_each_equals_its_run_alone(together, device="cpu"):
    for config, (status, notices, rows) in together.items():
        expected = results([config], device)[config]
        assert (status, notices) == expected[:2]
        for row, alone in zip(rows, expected[2], strict=True):
            # Rounding may move one row across the threshold, but the ranking of all of them hardly at all.
            assert row == pytest.approx(alone, abs=0.02)
            assert row.get("auc_roc") == pytest.approx(alone.get("auc_roc"), abs=1e-4)


@pytest.fixture
def stacks(monkeypatch):
    """How many models each training had."""
    sizes = []

    def train(device, data, learner, members, *rest):
        sizes.append(len(members))
        return trainer.train(device, data, learner, members, *rest)

    monkeypatch.setattr(module, "train", train)
    return sizes


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("choice", ["sgd", *RULES])
def test_a_result_does_not_depend_on_its_pack(stacks, choice, device):
    grid = runs(
        f"{SMALL} optimizer={choice} optimizer.steps=15 optimizer.lr=0.01,0.03 optimizer.clip=0.5,2 "
        "privacy.epsilon=1,5 seed=0,1 folds=2"
    )
    pack = grid[:: max(len(grid) // 6, 1)]
    together = results(pack, device)
    assert stacks == [len(pack)]
    assert len({rows[0]["auc_roc"] for _, _, rows in together.values()}) == len(pack)
    assert_each_equals_its_run_alone(together, device)


@pytest.mark.parametrize(
    "mitigation", ["reweighing fairness.largest_weight=1.05,4", "rate_constraint fairness.bound=0.01,0.2"]
)
@pytest.mark.parametrize("choice", ["sgd", "dpsgd_f"])
def test_a_mitigations_result_does_not_depend_on_its_pack(stacks, choice, mitigation):
    together = results(runs(f"{SMALL} optimizer={choice} optimizer.steps=40 seed=0,1 fairness={mitigation}"))
    assert stacks == [4]
    assert_each_equals_its_run_alone(together)


def test_runs_of_different_lengths_share_a_stack(stacks):
    pack = runs(f"{SMALL} optimizer.epochs=3 folds=2") + runs(f"{SMALL} optimizer.epochs=3 folds=5 fold=0")
    together = results(pack)
    assert stacks == [3]
    assert len({rows[0]["steps"] for _, _, rows in together.values()}) == 2
    assert_each_equals_its_run_alone(together)


@pytest.mark.parametrize("fairness", ["none", "thresholds", "rate_constraint"])
def test_shorter_runs_without_privacy_are_read_off_the_longest(stacks, fairness):
    together = results(
        runs(f"{SMALL} optimizer=sgd optimizer.schedule=constant optimizer.epochs=1,4,5 fairness={fairness}")
    )
    assert stacks == [1]
    assert_each_equals_its_run_alone(together)


@pytest.mark.parametrize("overrides", ["optimizer=sgd optimizer.schedule=linear", "optimizer.schedule=constant"])
def test_a_falling_rate_or_noise_makes_a_shorter_run_no_prefix(stacks, overrides):
    together = results(runs(f"{SMALL} {overrides} optimizer.epochs=1,2"))
    assert sum(stacks) == 2
    assert_each_equals_its_run_alone(together)


@pytest.mark.parametrize(("choice", "models"), [("sgd", 1), ("dpsgd", 2)])
def test_mitigations_after_training_share_one_model(stacks, choice, models):
    """With privacy, the unmitigated run is apart: it pays for no thresholds, and so has less noise."""
    together = results(
        runs(
            f"{SMALL} optimizer={choice} optimizer.steps=40 fairness=none,thresholds,reject_option "
            "fairness.bound=0.02,0.1 fairness.share=0.2"
        )
    )
    assert (len(together), sum(stacks)) == (5, models)
    assert_each_equals_its_run_alone(together)


def test_progress_adds_up_to_the_estimate():
    pack, reported = runs(f"{SMALL} optimizer.steps=100 seed=0,1"), []
    results(pack, progress=reported.append)
    assert sum(reported) == pytest.approx(sum(plan(config).seconds for config in pack))


@pytest.fixture
def steps(monkeypatch):
    """Counts the steps taken, interrupts at `steps.limit`, and has every block end in a checkpoint."""
    take = Step.__call__

    def counted(*arguments):
        counted.taken += 1
        if counted.taken == counted.limit:
            raise KeyboardInterrupt
        take(*arguments)

    counted.taken, counted.limit = 0, None
    monkeypatch.setattr(Step, "__call__", counted)
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(trainer, "_WORK_PER_SAVE", -1)
    return counted


def interrupt(pack, steps, folder, device="cpu"):
    steps.taken, steps.limit = 0, 140
    with pytest.raises(KeyboardInterrupt):
        results(pack, device, checkpoints=folder)
    steps.taken, steps.limit = 0, None


@pytest.mark.parametrize(
    ("overrides", "device"),
    [
        ("optimizer=sgd", "cpu"),
        ("optimizer=dpsgd optimizer.update=sgd fairness=reweighing", "cpu"),
        ("optimizer=dpsgd_global_adapt fairness=rate_constraint seed=0,1", "cpu"),
        ("optimizer=dpsgd_bounded fairness=thresholds", "torch:cpu"),
    ],
)
def test_a_resumed_run_equals_an_undisturbed_one(steps, tmp_path, overrides, device):
    pack = runs(f"{SMALL} optimizer.steps=200 {overrides}")
    interrupt(pack, steps, tmp_path, device)
    resumed = results(pack, device, checkpoints=tmp_path)
    assert steps.taken == 200 - 128
    assert list(tmp_path.iterdir()) == []
    assert resumed == results(pack, device)


def test_a_damaged_checkpoint_starts_the_run_again(steps, tmp_path):
    pack = runs(f"{SMALL} optimizer.steps=200")
    interrupt(pack, steps, tmp_path)
    (saved,) = tmp_path.iterdir()
    saved.write_bytes(saved.read_bytes()[:-100])
    assert results(pack, checkpoints=tmp_path) == results(pack)


def test_another_run_never_takes_a_checkpoint(steps, tmp_path):
    interrupt(runs(f"{SMALL} optimizer.steps=200"), steps, tmp_path)
    other = runs(f"{SMALL} optimizer.steps=200 privacy.epsilon=1")
    assert results(other, checkpoints=tmp_path) == results(other)


def test_a_run_that_stops_before_the_checkpoint_is_not_lost(steps, tmp_path):
    pack = runs(f"{SMALL} optimizer=sgd optimizer.schedule=constant optimizer.steps=5,200")
    interrupt(pack, steps, tmp_path)
    assert results(pack, checkpoints=tmp_path) == results(pack)


def fail_above(monkeypatch, most, after):
    """Stacks of more than `most` models run out of memory once `after` of their runs have ended."""

    def train(device, data, learner, members, *rest):
        fits = len(members) <= most
        yield from itertools.islice(trainer.train(device, data, learner, members, *rest), None if fits else after)
        if not fits:
            raise MemoryError

    monkeypatch.setattr(module, "train", train)


@pytest.mark.parametrize("after", [0, 3])
def test_a_pack_that_runs_out_of_memory_is_split_and_gives_each_result_once(monkeypatch, after):
    fail_above(monkeypatch, 2, after)
    pack = runs(f"{SMALL} optimizer=sgd optimizer.schedule=constant optimizer.steps=5,10 seed=range(7)")
    together = results(pack)
    assert set(together) == set(pack)
    assert_each_equals_its_run_alone(together)


def test_one_run_that_does_not_fit_in_memory_raises(monkeypatch):
    fail_above(monkeypatch, 0, 0)
    with pytest.raises(MemoryError):
        results([run(f"{SMALL} optimizer.steps=5")])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("choice", ["sgd", "dpsgd fairness=thresholds", "dpsgd_global_adapt fairness=rate_constraint"])
def test_divergence_is_a_result_and_spares_the_rest_of_the_pack(stacks, choice, device):
    wild, calm = runs(f"{SMALL} model.activation=relu optimizer={choice} optimizer.steps=20 optimizer.lr=1e38,0.01")
    together = results([wild, calm], device)
    status, _, rows = together[wild]
    assert stacks == [2]
    assert status == "diverged"
    assert [(row["split"], row["steps"], row.get("accuracy")) for row in rows] == [
        ("validation", 20, None),
        ("test", 20, None),
    ]
    assert together[calm][0] == "ok"
    assert_each_equals_its_run_alone({calm: together[calm]}, device)


@pytest.mark.parametrize("choice", RULES)
def test_empty_batches_count_as_steps(steps, choice):
    """A batch of one on average is empty at over a third of the steps."""
    (outcome,) = execute(
        [run(f"optimizer={choice} optimizer.batch_size=1 optimizer.steps=50 fairness=rate_constraint")]
    )
    assert (outcome.status, outcome.rows[0]["steps"], steps.taken) == ("ok", 50, 50)
