"""Calibration, the ledger, and the accounting faults that other tools have had."""

import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from toy import RULES, run, table

from dpfair.engine.sampling import PoissonSampler
from dpfair.engine.trainer import _sampler
from dpfair.errors import UserError
from dpfair.privacy import gaussian, pld, rdp
from dpfair.privacy.budget import Privacy, Query
from dpfair.privacy.ledger import Schedule, account, calibrate
from dpfair.privacy.randomness import Randomness
from dpfair.runs.execute import execute
from dpfair.runs.plan import plan
from dpfair.runs.recipe import prepare


def budget(epsilon=1.0, delta=1e-5, accountant="pld"):
    return Privacy(name="test", epsilon=epsilon, delta=delta, accountant=accountant)


def recipe(overrides, rows):
    config = run(overrides)
    parts = config.model, config.optimizer, config.privacy, config.fairness
    return prepare(*parts, table(rows), np.arange(rows), rows, (), Randomness(0))


@pytest.mark.parametrize("accountant", ["pld", "rdp"])
def test_calibration_spends_between_99_and_100_percent(accountant):
    generator = np.random.default_rng(0)
    for epsilon in np.geomspace(0.05, 100, 60).clip(0.05, 100):
        delta, rate, steps = (10 ** generator.uniform(*ends) for ends in [(-12, -4), (-3.5, 0.3), (0, 5)])
        privacy = budget(epsilon, delta, accountant)
        queries = (privacy.query("encoding", 0.15, 0.4), privacy.query("thresholds", 0.2))[: generator.integers(3)]
        ledger = calibrate(privacy, Schedule(min(rate, 1), round(steps), 1), queries)
        assert 0.99 * epsilon <= ledger.epsilon <= epsilon
        assert account(ledger.training, queries, delta, ledger.accountant) == ledger


def test_the_tight_accountant_asks_for_less_noise_and_a_release_for_little_more():
    schedule = Schedule(0.03, 600, 1)
    tight, release, renyi = (
        calibrate(budget(accountant=accountant), schedule, (), adaptive).training.noise_multiplier
        for accountant, adaptive in [("pld", False), ("pld", True), ("rdp", False)]
    )
    assert tight < release < 1.02 * tight < renyi


@pytest.mark.parametrize("accountant", ["pld", "rdp"])
def test_a_release_claims_the_same_whatever_its_noisy_count(accountant):
    """A figure or a Renyi order that moved with the noisy count would be outside the composition theorems."""
    privacy = budget(1, 1e-7, accountant)
    count = privacy.query("number of people", 0.01)
    order = rdp.best_order(gaussian.mu_of(1, 1e-7), 1e-7)
    for people in (3_000, 50_000, 1_000_000):
        ledger = calibrate(privacy, Schedule(1024 / people, 600, 1024), (count,), adaptive=True)
        spent = 1024 / people, ledger.training.noise_multiplier, 600, 1 / count.noise_multiplier, 1e-7
        assert ledger.epsilon == 1
        assert 0.99 <= (pld.envelope_epsilon(*spent) if accountant == "pld" else rdp.epsilon(*spent, order)) <= 1


def test_queries_whose_shares_sum_to_one_are_the_whole_budget():
    queries = [budget(2).query(str(share), share) for share in (0.1, 0.3, 0.6)]
    assert account(Schedule(1, 1, 1, 1e9), queries, 1e-5, "pld").epsilon == pytest.approx(2)


def test_a_thresholds_delta_is_taken_from_the_total():
    schedule, query = Schedule(0.1, 100, 1, 2.0), Query("categories", 10.0, delta=4e-6)
    expected = account(schedule, [replace(query, delta=0)], 6e-6, "pld").epsilon
    assert account(schedule, [query], 1e-5, "pld").epsilon == pytest.approx(expected)


def test_queries_that_leave_nothing_are_named():
    with pytest.raises(UserError, match=r"\(encoding, thresholds\) leave no budget"):
        calibrate(budget(), Schedule(0.1, 100, 1), (budget().query("encoding", 0.6), budget().query("thresholds", 0.5)))


def test_a_query_adds_noise_of_its_multiplier_times_the_sensitivity():
    answers = Query("counts", 3.0).answer(np.full(100_000, 7), np.random.default_rng(0), sensitivity=2)
    assert (answers.mean(), answers.std()) == pytest.approx((7, 6), rel=0.01)


@pytest.mark.parametrize(
    ("rows", "batch", "rate", "steps"), [(9300, 100, 1 / 93, 186), (1000, 600, 0.6, 3), (50, 600, 1, 2)]
)
def test_the_sampler_the_accountant_and_the_step_share_one_schedule(rows, batch, rate, steps):
    made = recipe(f"optimizer.batch_size={batch} optimizer.epochs=2", rows)
    member, _ = made.member()
    assert made.ledger.training == made.schedule == member.schedule
    assert (made.schedule.sample_rate, made.schedule.steps) == (pytest.approx(rate), steps)
    block = _sampler(member, made.data).block(0, 3000)
    assert block.sizes.mean() == pytest.approx(rate * rows, rel=0.006)
    assert block.divisors == pytest.approx(np.full(3000, rate * rows))


@pytest.mark.parametrize("sampling", ["exact", "whole_epochs"])
@pytest.mark.parametrize("choice", RULES)
def test_private_runs_always_sample_by_poisson(choice, sampling):
    made = recipe(f"optimizer={choice} optimizer.sampling={sampling} optimizer.batch_size=30", 100)
    assert isinstance(_sampler(made.member()[0], made.data), PoissonSampler)
    assert made.schedule.expected_batch == pytest.approx(made.schedule.sample_rate * 100)


def test_a_batch_above_the_row_count_gets_a_notice():
    planned = plan(run("optimizer.batch_size=100000"))
    assert planned.recipe.schedule.sample_rate == 1
    assert any("optimizer.batch_size=100000" in notice for notice in planned.notices)


def test_a_delta_of_one_over_the_rows_gets_a_notice():
    assert any("whole row" in notice for notice in plan(run("privacy.delta=0.001")).notices)
    assert not any("whole row" in notice for notice in plan(run()).notices)


@pytest.mark.parametrize("accountant", ["pld", "rdp"])
@pytest.mark.parametrize("epsilon", [0.05, 0.1])
def test_a_tiny_budget_trains_and_its_results_give_the_same_epsilon_again(epsilon, accountant):
    (outcome,) = execute([run(f"privacy.epsilon={epsilon} privacy.accountant={accountant} optimizer.steps=30")])
    row = outcome.rows[0]
    assert (outcome.status, row["accountant"]) == ("ok", accountant)
    assert 0.99 * epsilon <= row["epsilon_spent"] <= epsilon
    schedule = Schedule(row["sample_rate"], row["steps"], 1, row["noise_multiplier"])
    assert account(schedule, (), 1e-5, accountant).epsilon == row["epsilon_spent"]


@pytest.mark.parametrize("noise", [0.1, 0.3])
def test_very_little_noise_gets_a_valid_answer_in_little_memory(noise):
    schedule = Schedule(0.1, 10_000, 1, noise)
    tracemalloc.start()
    ledger = account(schedule, (), 1e-5, "pld")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    outputs = np.random.default_rng(0).normal(np.arange(100_000) < 10_000, noise)
    mean_loss = 10_000 * rdp.privacy_loss(outputs, 0.1, noise).mean()
    assert mean_loss < ledger.epsilon < account(schedule, (), 1e-5, "rdp").epsilon
    assert ledger.accountant == "pld"
    assert peak < 200e6


def test_a_delta_beyond_floating_point_falls_back_to_renyi_and_says_so():
    ledger = calibrate(budget(delta=1e-12), Schedule(0.01, 10_000, 1))
    assert ledger == calibrate(budget(delta=1e-12, accountant="rdp"), Schedule(0.01, 10_000, 1))
    assert ledger.to_dict()["accountant"] == "rdp"


@pytest.mark.parametrize(
    ("choice", "key"),
    [("optimizer=dpsgd_f", "optimizer.count_noise"), ("fairness=rate_constraint", "fairness.count_noise")],
)
def test_too_little_noise_on_counts_is_refused_by_its_key(choice, key):
    with pytest.raises(UserError, match=f"{key}=10 is too small"):
        plan(run(f"{choice} {key}=10 privacy.epsilon=0.1"))


@pytest.mark.parametrize("epsilon", [0.05, 5, 100])
@pytest.mark.parametrize("choice", RULES)
def test_every_query_on_a_batch_is_inside_the_joint_multiplier(choice, epsilon):
    made = plan(run(f"optimizer={choice} fairness=rate_constraint privacy.epsilon={epsilon}")).recipe
    noises = [noise for noise in vars(made.noise).values() if noise is not None]
    assert len(noises) == 2 + hasattr(made.optimizer, "count_noise")
    assert math.fsum(noise**-2 for noise in noises) == pytest.approx(made.ledger.training.noise_multiplier**-2)
