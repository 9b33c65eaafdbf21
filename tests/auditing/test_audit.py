"""The audit passes what is private, and catches builds and rules that are not."""

import subprocess
import sys
from dataclasses import replace
from textwrap import dedent

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from torch import nn
from toy import CUDA, RULES, run

from dpfair import audit as command
from dpfair.auditing import findings
from dpfair.auditing.bound import lower_bound, p_value
from dpfair.auditing.findings import audit
from dpfair.engine import sampling
from dpfair.engine.member import Noise
from dpfair.engine.one_pass import OnePass
from dpfair.engine.optimizer import ClippingRule
from dpfair.engine.rules.dpsgd import DPSGD
from dpfair.engine.stages import DenseStage
from dpfair.errors import UserError
from dpfair.fairness.mitigation import Mitigation
from dpfair.models.module import TorchModel

SHORT = "optimizer.steps=40"


def test_the_published_test_vector():
    assert lower_bound(1000, 100, 75, 1e-4, 0.05) == pytest.approx(0.673, abs=1e-3)


@pytest.mark.parametrize("right", [0, 1, 50, 99, 100])
def test_without_delta_the_p_value_is_a_binomial_tail(right):
    assert p_value(1000, 100, right, 1.0, 0.0) == pytest.approx(stats.binom.sf(right - 1, 100, expit(1)))


def test_randomised_response_is_accused_no_more_often_than_the_level():
    """It is the mechanism that lets the most guesses be right."""
    rights = np.arange(201)
    accused = np.array([lower_bound(200, 200, right, 0.0, 0.05) > 1.0 for right in rights])
    assert 0.02 < stats.binom.pmf(rights, 200, expit(1))[accused].sum() <= 0.05


@pytest.mark.parametrize("fairness", ["none", "reweighing", "rate_constraint"])
@pytest.mark.parametrize("choice", RULES)
def test_every_rule_passes_and_its_noise_is_measured_closely(choice, fairness):
    found = audit(run(f"optimizer={choice} fairness={fairness} {SHORT}"))
    assert found.faults == {}
    assert 1 < found.guesses.epsilon < found.claim.epsilon <= found.total.epsilon <= 5
    # The noise covers the largest clip times the largest weight, which need not meet in one group.
    most = 1.3 if (choice, fairness) == ("dpsgd_f", "reweighing") else 1.03
    assert 0.97 < found.exposure.multiplier / found.claim.training.noise_multiplier < most


@pytest.mark.parametrize(
    ("device", "secure"), [("cpu", True), ("torch:cpu", False), pytest.param("cuda", False, marks=CUDA.marks)]
)
def test_a_releases_generator_and_the_other_devices_pass(device, secure):
    found = audit(run(f"optimizer=dpsgd_f {SHORT}"), device, secure)
    assert found.faults == {}
    assert found.exposure.multiplier == pytest.approx(found.claim.training.noise_multiplier, rel=0.03)


@pytest.mark.parametrize("z", [1e-6, 3.7, 1e9])
def test_a_rule_that_drops_long_gradients_gets_canaries_just_short_enough(z):
    found = audit(run(f"optimizer=dpsgd_global optimizer.z={z} {SHORT}"))
    assert found.faults == {}
    assert found.guesses.epsilon > 1
    assert found.exposure.multiplier == pytest.approx(found.claim.training.noise_multiplier, rel=0.03)


class Normed(TorchModel):
    def build(self, shape, classes):
        return nn.Sequential(nn.Linear(shape[0], 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, classes))


def test_a_module_that_trains_through_opacus_passes():
    found = audit(run(SHORT).model_copy(update={"model": Normed(name="normed")}))
    assert found.faults == {}
    assert found.exposure.multiplier == pytest.approx(found.claim.training.noise_multiplier, rel=0.03)


def test_a_build_without_clipping_is_caught(monkeypatch):
    monkeypatch.setattr(DenseStage, "squared_norms", lambda self, of_gradients, of_inputs: 0 * of_gradients)
    found = audit(run(SHORT))
    assert set(found.faults) == {"epsilon", "noise"}
    assert found.guesses.epsilon > 6


def scale_noise(monkeypatch, **factors):
    divide = Noise.divide

    def scaled(*arguments):
        noise = divide(*arguments)
        return replace(noise, **{name: getattr(noise, name) * factor for name, factor in factors.items()})

    monkeypatch.setattr(Noise, "divide", scaled)


@pytest.mark.parametrize("choice", RULES)
def test_a_build_without_noise_is_caught(monkeypatch, choice):
    scale_noise(monkeypatch, gradient=0)
    found = audit(run(f"optimizer={choice} {SHORT}"))
    assert set(found.faults) == {"epsilon", "noise"}
    assert "gradient of layer0" in found.faults["noise"]


@pytest.mark.parametrize("choice", RULES)
@pytest.mark.parametrize("factor", [0.5, 0.93])
def test_a_build_with_less_noise_is_caught(monkeypatch, choice, factor):
    scale_noise(monkeypatch, gradient=factor)
    assert "noise" in audit(run(f"optimizer={choice} {SHORT}")).faults


@pytest.mark.parametrize(
    ("overrides", "query"), [("optimizer=dpsgd_global_adapt", "rule"), ("fairness=rate_constraint", "objective")]
)
def test_halved_noise_on_counts_is_caught(monkeypatch, overrides, query):
    scale_noise(monkeypatch, **{query: 0.5})
    assert set(audit(run(f"{overrides} privacy.epsilon=1 {SHORT}")).faults) == {"noise"}


def test_a_norm_that_leaves_out_the_biases_is_caught(monkeypatch):
    monkeypatch.setattr(DenseStage, "squared_norms", lambda self, of_gradients, of_inputs: of_gradients * of_inputs)
    assert set(audit(run(f"model=small_mlp {SHORT}")).faults) == {"noise"}


def test_sampling_above_the_accounted_rate_is_caught(monkeypatch):
    successes = sampling._successes
    monkeypatch.setattr(
        sampling, "_successes", lambda generator, rate, trials: successes(generator, rate * 1.05, trials)
    )
    assert set(audit(run(SHORT)).faults) == {"sampling"}


class ExactMean(ClippingRule):
    """Each step keeps to its bound, but the next step's clip comes from norms without noise."""

    def initial_state(self, groups):
        return {"clip": np.array([self.clip])}

    def scales(self, batch):
        clip = batch.state["clip"]
        batch.state["clip"] = batch.xp.minimum(batch.norms.mean(axis=1, keepdims=True), self.clip * 1e6)
        return self.clip / batch.xp.maximum(batch.norms, clip)


def test_state_that_is_updated_without_noise_is_caught(monkeypatch):
    monkeypatch.setattr("dpfair.runs.recipe.check_rule", lambda rule: None)
    config = run(SHORT)
    found = audit(config.model_copy(update={"optimizer": ExactMean(**config.optimizer.model_dump())}))
    assert "the optimizer's state 'clip'" in found.faults["noise"]


class LatePenalty(Mitigation):
    """It reads the batch without noise, but only once its price has risen from zero."""

    def initial_state(self, evidence):
        return {"price": np.zeros(1)}

    def adjust(self, batch, gradients):
        return gradients * np.cos(1000 * batch.state["price"] * gradients[..., 0].sum(axis=1))[..., None]

    def settle(self, xp, state, done):
        state["price"] += 1


def test_a_leak_that_begins_after_the_first_steps_is_caught(monkeypatch):
    monkeypatch.setattr("dpfair.runs.recipe.check_objective", lambda *arguments: None)
    assert "noise" in audit(run(SHORT).model_copy(update={"fairness": LatePenalty(name="late")})).faults


def test_weights_that_the_forward_pass_writes_to_are_caught(monkeypatch):
    forward = OnePass.forward

    def marking(self, rows, keys):
        self.weights["layer0"][0, 0, 0] = (rows >= 0).sum()
        return forward(self, rows, keys)

    monkeypatch.setattr(OnePass, "forward", marking)
    assert "the weights 'layer0'" in audit(run(SHORT)).faults["noise"]


def test_a_long_run_is_audited_against_the_claim_of_its_first_steps(monkeypatch):
    monkeypatch.setattr(findings, "MOST_STEPS", 30)
    found = audit(run("optimizer.steps=3000"))
    assert found.faults == {}
    assert found.claim.epsilon < 1 < 4.9 < found.total.epsilon
    assert "the first 30 of 3,000 steps" in str(found)


def test_the_command_audits_a_users_rule_and_writes_nothing(tmp_path):
    (tmp_path / "conf" / "optimizer").mkdir(parents=True)
    (tmp_path / "conf" / "optimizer" / "smooth.yaml").write_text("defaults: [dpsgd]\n_target_: smooth.Smooth\n")
    (tmp_path / "smooth.py").write_text(
        dedent("""
        from dpfair.engine.optimizer import ClippingRule

        class Smooth(ClippingRule):
            def scales(self, batch):
                return self.clip / batch.xp.hypot(batch.norms, self.clip)
        """)
    )
    arguments = [sys.executable, "-B", "-m", "dpfair.audit", "--config-dir", "conf", "optimizer=smooth"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "optimizer=smooth" in done.stdout and "at least 2." in done.stdout and "Passed" in done.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["conf", "smooth.py"]


def test_the_command_fails_when_the_bound_exceeds_the_claim(monkeypatch, capsys):
    monkeypatch.setattr("dpfair.runs.recipe.check_rule", lambda rule: None)
    monkeypatch.setattr(DPSGD, "scales", lambda self, batch: batch.xp.ones_like(batch.norms))
    assert command.main(["optimizer=dpsgd"]) == 1
    assert "FAILED: Canaries were found more often" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("override", "message"),
    [("optimizer=sgd", "nothing to audit"), ("seed=0,1", "one value"), ("dry_run=true", "Leave out dry_run")],
)
def test_what_cannot_be_audited_is_refused(override, message):
    with pytest.raises(UserError, match=message):
        command.main([override])
