"""The accountants against dp-accounting, Opacus and closed forms."""

import math

import numpy as np
import pytest
from dp_accounting import dp_event, gaussian_mechanism
from dp_accounting.pld import privacy_loss_distribution
from dp_accounting.rdp import RdpAccountant
from opacus.accountants import PRVAccountant, RDPAccountant
from opacus.accountants.analysis.rdp import compute_rdp, get_privacy_spent
from scipy import optimize, stats

from dpfair.privacy import gaussian, pld, rdp
from dpfair.privacy.budget import Privacy
from dpfair.privacy.ledger import Schedule, calibrate

pytestmark = pytest.mark.filterwarnings("ignore:Optimal order")


def spread(count, seed=0):
    """(epsilon, delta, rate, steps, the share of one-off queries), with both ends of the range of epsilon."""
    generator = np.random.default_rng(seed)
    for epsilon in np.geomspace(0.05, 100, count).clip(0.05, 100):
        delta, rate, steps = (10 ** generator.uniform(*ends) for ends in [(-9, -4), (-3, 0), (0.5, 4)])
        yield float(epsilon), delta, rate, round(steps), float(generator.choice([0, 0.3]))


def calibrated(accountant, epsilon, delta, rate, steps, share, adaptive=False):
    privacy = Privacy(name="test", epsilon=epsilon, delta=delta, accountant=accountant)
    return calibrate(privacy, Schedule(rate, steps, 1), (privacy.query("counts", share),) if share else (), adaptive)


def reference(ledger, epsilon):
    """dp-accounting's loss distribution, on a grid fine enough to be the truth to about four digits."""
    schedule = ledger.training
    grid = {"value_discretization_interval": min(epsilon, 10) / 2000 / max(schedule.steps / 100, 1) ** 0.5}
    total = privacy_loss_distribution.from_gaussian_mechanism(
        schedule.noise_multiplier, sampling_prob=schedule.sample_rate, **grid
    ).self_compose(schedule.steps)
    for query in ledger.queries:
        total = total.compose(privacy_loss_distribution.from_gaussian_mechanism(query.noise_multiplier, **grid))
    return total


@pytest.mark.parametrize("case", list(spread(30)), ids=lambda case: f"{case[0]:.2f}")
def test_the_tight_accountant_is_never_below_dp_accounting_and_within_a_percent(case):
    epsilon, delta = case[:2]
    ledger = calibrated("pld", *case)
    truth = reference(ledger, epsilon).get_epsilon_for_delta(delta)
    assert ledger.accountant == "pld"
    assert 0.99 * epsilon <= truth <= ledger.epsilon * (1 + 1e-4)
    assert ledger.epsilon <= epsilon


@pytest.mark.parametrize("accountant", ["pld", "rdp"])
@pytest.mark.parametrize("case", list(spread(12, seed=1)), ids=lambda case: f"{case[0]:.2f}")
def test_a_releases_accounting_is_never_below_dp_accounting(case, accountant):
    ledger = calibrated(accountant, *case, adaptive=True)
    assert reference(ledger, case[0]).get_epsilon_for_delta(case[1]) <= ledger.epsilon == case[0]


@pytest.mark.parametrize("case", list(spread(12, seed=2)), ids=lambda case: f"{case[0]:.2f}")
def test_the_envelope_lies_above_the_whole_privacy_curve(case):
    """Composing after a noisy answer needs this at every epsilon, not only at the budget."""
    epsilon, delta, rate, steps, _ = case
    ledger = calibrated("pld", epsilon, delta, rate, steps, 0)
    slack = pld.ENVELOPE_SLACK * delta
    mu = gaussian.mu_of(pld.envelope_epsilon(rate, ledger.training.noise_multiplier, steps, 0, delta), delta - slack)
    points = np.linspace(0, 3 * epsilon, 40)
    truth = reference(ledger, epsilon).get_delta_for_epsilon(points)
    assert (truth <= slack + (1 - slack) * gaussian.delta_of(mu, points)).all()


@pytest.mark.parametrize("case", list(spread(14, seed=3)), ids=lambda case: f"{case[0]:.2f}")
def test_renyi_accounting_equals_opacus_on_the_same_orders(case):
    ledger = calibrated("rdp", *case)
    schedule = ledger.training
    orders = rdp.ORDERS[rdp.ORDERS <= 1000]  # Opacus's binomials overflow past about this
    divergences = compute_rdp(
        q=schedule.sample_rate, noise_multiplier=schedule.noise_multiplier, steps=schedule.steps, orders=orders
    ) + sum(orders / (2 * query.noise_multiplier**2) for query in ledger.queries)
    expected, _ = get_privacy_spent(orders=orders, rdp=divergences, delta=ledger.delta)
    assert ledger.epsilon == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("rate", "noise", "steps"), [(0.01, 1.0, 2000), (0.25, 5.6, 600), (0.004, 0.6, 10_000)])
def test_both_accountants_agree_with_the_libraries_as_users_call_them(rate, noise, steps):
    renyi, tight = RDPAccountant(), PRVAccountant()
    renyi.history = tight.history = [(noise, rate, steps)]
    event = dp_event.PoissonSampledDpEvent(rate, dp_event.GaussianDpEvent(noise))
    ours = rdp.epsilon(rate, noise, steps, 0, 1e-5)
    assert ours == pytest.approx(renyi.get_epsilon(1e-5), rel=1e-5)
    assert ours == pytest.approx(RdpAccountant().compose(event, steps).get_epsilon(1e-5), rel=5e-3)
    upper = tight.get_epsilon(1e-5, eps_error=0.01)  # the truth is at most 0.02 below
    assert upper - 0.021 <= pld.epsilon(rate, noise, steps, 0, 1e-5) <= upper * 1.002


@pytest.mark.parametrize("delta", [1e-2, 1e-5, 1e-10])
@pytest.mark.parametrize(("rate", "noise"), [(0.05, 0.3), (0.05, 2), (0.5, 1), (0.999, 0.1), (0.999, 20)])
def test_one_sampled_step_is_never_below_its_closed_form(rate, noise, delta):
    def excess(epsilon):
        edge = 0.5 + noise**2 * math.log((math.expm1(epsilon) + rate) / rate)
        return (
            rate * stats.norm.sf(edge, 1, noise) - (math.expm1(epsilon) + rate) * stats.norm.sf(edge, 0, noise) - delta
        )

    truth = optimize.brentq(excess, 0, 300, xtol=1e-14) if excess(0) > 0 else 0
    assert truth <= pld.epsilon(rate, noise, 1, 0, delta) <= truth * 1.005 + 1e-4
    assert truth <= pld.envelope_epsilon(rate, noise, 1, 0, delta)
    assert truth <= rdp.epsilon(rate, noise, 1, 0, delta)


@pytest.mark.parametrize("steps", [10, 1000, 100_000])
@pytest.mark.parametrize("mu", [0.02, 1, 8])
def test_many_steps_at_almost_the_full_rate_are_never_below_one_gaussian(mu, steps):
    """The grid and the transform are all in play here, and yet the truth is known exactly."""
    truth = gaussian_mechanism.get_epsilon_gaussian(1 / mu, 1e-7)
    assert truth <= pld.epsilon(1 - 1e-12, steps**0.5 / mu, steps, 0, 1e-7) <= truth * 1.01


@pytest.mark.parametrize("epsilon", [0.05, 1, 100])
@pytest.mark.parametrize("delta", [1e-12, 1e-5, 0.1])
def test_the_gaussian_curve_equals_dp_accounting(epsilon, delta):
    mu = gaussian.mu_of(epsilon, delta)
    assert 1 / mu == pytest.approx(gaussian_mechanism.get_sigma_gaussian(epsilon, delta), rel=1e-8)
    assert gaussian.epsilon_of(mu, delta) == pytest.approx(epsilon, rel=1e-8)


@pytest.mark.parametrize(
    ("count_noise", "joint", "epsilon"), [(math.inf, 1, 2.8665), (10, 0.995037, 2.8961), (2, 0.894427, 3.6710)]
)
def test_counts_on_the_same_batch_are_accounted_jointly(count_noise, joint, epsilon):
    assert Schedule(0.01, 2000, 1, joint).gradient_noise({"count_noise": count_noise}) == pytest.approx(1, abs=1e-6)
    assert rdp.epsilon(0.01, joint, 2000, 0, 1e-5) == pytest.approx(epsilon, abs=1e-4)


def test_the_noise_for_epsilon_five():
    schedule = calibrated("rdp", 5, 1e-5, 0.01, 2000, 0).training
    assert 0.79160 <= schedule.noise_multiplier <= 0.79160 * 1.0005
    assert Schedule(0.01, 2000, 1, 0.79160).gradient_noise({"count_noise": 10}) == pytest.approx(0.79409, abs=1e-5)
