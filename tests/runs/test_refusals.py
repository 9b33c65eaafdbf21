"""What cannot be private is refused before any training, in a study and in a release."""

import numpy as np
import pytest
from torch import nn
from toy import run, table

from dpfair.engine.optimizer import ClippingRule
from dpfair.errors import UserError
from dpfair.fairness.mitigation import Mitigation
from dpfair.models.module import TorchModel
from dpfair.privacy.randomness import SECURE
from dpfair.runs.execute import execute
from dpfair.runs.fit import fit
from dpfair.runs.plan import plan

SHORT = "optimizer.steps=3"


def study(**parts):
    return list(execute([run(SHORT).model_copy(update=parts)]))


def release(persons=2000, **parts):
    config = run(SHORT)
    choices = {name: getattr(config, name) for name in ("model", "optimizer", "privacy", "fairness")} | parts
    return fit(**choices, data=table(2000), train=np.arange(2000), persons=persons, queries=(), randomness=SECURE)


@pytest.mark.parametrize("clip", ["inf", "nan", "0", "-1", "1e30"])
def test_a_clip_that_bounds_nothing_is_refused(clip):
    with pytest.raises(UserError, match=r"optimizer\.clip"):
        run(f"optimizer.clip={clip}")


def test_an_endless_run_is_refused():
    with pytest.raises(UserError, match=r"Lower optimizer\.epochs"):
        plan(run("optimizer.epochs=1000000 optimizer.batch_size=1"))


class Unclipped(ClippingRule):
    def scales(self, batch):
        return batch.xp.ones_like(batch.norms)


class ByLongest(ClippingRule):
    def scales(self, batch):
        return self.clip / batch.norms.max(axis=1, keepdims=True) + 0 * batch.norms


class ExactMedian(ClippingRule):
    """Each step keeps to its bound, but the next step's clip comes from norms without noise."""

    def initial_state(self, groups):
        return {"clip": np.array([self.clip])}

    def scales(self, batch):
        clip, batch.state["clip"] = batch.state["clip"], np.median(batch.norms, axis=1, keepdims=True)
        return self.clip / np.maximum(batch.norms, clip)


@pytest.mark.parametrize("train", [study, release])
@pytest.mark.parametrize("rule", [Unclipped, ByLongest, ExactMedian])
def test_a_rule_that_leaks_is_refused(train, rule):
    with pytest.raises(UserError, match="is not private"):
        train(optimizer=rule(**run(SHORT).optimizer.model_dump()))


class ExactPenalty(Mitigation):
    """The textbook parity penalty, whose sign one example can flip for all the others."""

    def adjust(self, batch, gradients):
        side = 2.0 * (batch.groups == 0) - 1
        gradients[..., -1] += side * np.sign((side * batch.logits[..., -1]).sum(axis=1, keepdims=True))
        return gradients


class ExactWeights(Mitigation):
    def weigh(self, batch):
        share = (batch.groups == 0).mean(axis=1, keepdims=True)
        return np.where(batch.groups == 0, 1 - share, share), np.ones((1, 1))


@pytest.mark.parametrize("train", [study, release])
@pytest.mark.parametrize("mitigation", [ExactPenalty, ExactWeights])
def test_a_mitigation_that_reads_the_batch_without_noise_is_refused(train, mitigation):
    with pytest.raises(UserError, match="is not private"):
        train(fairness=mitigation(name="exact"))


class Unpaid(Mitigation):
    def decide(self, evidence):
        evidence.histogram()


class Twice(Mitigation):
    def query(self, privacy, persons, groups):
        return privacy.query(self.name, 0.1)

    def initial_state(self, evidence):
        return {"counts": evidence.histogram()}

    def weigh(self, batch):
        return None

    def decide(self, evidence):
        evidence.histogram()


@pytest.mark.parametrize("train", [study, release])
@pytest.mark.parametrize("mitigation", [Unpaid, Twice])
def test_a_histogram_that_is_not_paid_for_stops_the_run(train, mitigation):
    with pytest.raises(RuntimeError, match="not paid for"):
        train(fairness=mitigation(name="greedy"))


class Normalised(nn.Module):
    def forward(self, inputs):
        return nn.functional.batch_norm(inputs, None, None, training=True)


class Built(TorchModel):
    def build(self, shape, classes):
        middle = {"batch_norm": nn.BatchNorm1d(32), "layer_norm": nn.LayerNorm(32)}.get(self.name, Normalised())
        head = nn.Linear(32, classes)
        if self.name == "zero_head":
            nn.init.zeros_(head.weight)
        return nn.Sequential(nn.Linear(shape[0], 32), middle, head)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("batch_norm", "BatchNorm1d at layer '1'.*LayerNorm"),
        ("plain", "other examples"),
        ("zero_head", "other examples"),
    ],
)
def test_a_module_that_mixes_examples_is_refused_whatever_its_first_weights(name, message):
    with pytest.raises(UserError, match=message):
        plan(run().model_copy(update={"model": Built(name=name)}))


class Applying(nn.Module):
    def __init__(self, function, layer):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, inputs):
        return self.function(self.layer, inputs)


class Leaky(TorchModel):
    def build(self, shape, classes):
        if self.name == "max_norm":  # torch rescales the rows that were looked up, in place
            table = nn.Embedding(shape[0], classes, max_norm=100.0)
            return Applying(lambda layer, inputs: layer(inputs.argmax(dim=1)), table)
        functions = {
            "first_example": lambda layer, inputs: layer(inputs - inputs[:1] / 2),
            "batch_length": lambda layer, inputs: layer(inputs) / len(inputs),
        }
        return Applying(functions[self.name], nn.Linear(shape[0], classes))


@pytest.mark.parametrize("name", ["max_norm", "first_example", "batch_length"])
def test_a_module_that_lets_the_batch_through_in_other_ways_is_refused(name):
    with pytest.raises(UserError, match="cannot be private"):
        plan(run().model_copy(update={"model": Leaky(name=name)}))


def test_a_module_that_needs_its_code_trains_in_a_study_but_is_not_released():
    assert study(model=Built(name="layer_norm"))[0].status == "ok"
    with pytest.raises(UserError, match="cannot be released"):
        release(model=Built(name="layer_norm"))


def test_a_release_refuses_whatever_has_no_ledger_entry():
    unaccounted = run("fairness=reject_option").fairness.model_copy(update={"accounted": False})
    for parts, message in [
        ({"optimizer": run("optimizer=sgd").optimizer, "privacy": None}, "not private"),
        ({"fairness": unaccounted}, "outside epsilon"),
        ({"privacy": run("privacy.delta=0.001").privacy}, "whole row"),
    ]:
        with pytest.raises(UserError, match=message):
            release(**parts)
    with pytest.raises(UserError, match="outside epsilon"):
        plan(run().model_copy(update={"fairness": unaccounted}))


def test_a_releases_schedule_follows_the_noisy_count_and_not_the_rows():
    ledger = release(persons=2048.0, fairness=run("fairness=thresholds").fairness).ledger
    assert (ledger.training.sample_rate, ledger.accountant) == (0.5, "gdp")
    assert [query.name for query in ledger.queries] == ["thresholds"]
