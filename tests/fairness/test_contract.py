"""What every mitigation must do, on a made-up population whose test split is large enough to show the true gaps."""

import math
from functools import cache

import dp_accounting
import numpy as np
import pytest
from toy import DEVICES, MITIGATIONS, RULES, run, runs

from dpfair.data.dataset import Data, Dataset, Fold
from dpfair.data.encoding import Encoding, Steps
from dpfair.errors import UserError
from dpfair.fairness.mitigation import GAP_COLUMNS
from dpfair.privacy.budget import Query
from dpfair.runs.execute import execute
from dpfair.runs.plan import plan

ACTIVE = [name for name in MITIGATIONS if name != "none"]
BOUNDED = [name for name in ACTIVE if run(f"fairness={name}").fairness.promise]
QUICK = "model=logistic optimizer.lr=0.05 optimizer.clip=1.5 optimizer.steps=300 optimizer.batch_size=512"
TRAIN, TEST = 24_000, 60_000


class Population(Dataset):
    """Later groups are better off. The model sees a proxy of the group, not the group."""

    shares: tuple[float, ...] = (0.4, 0.6)
    classes: int = 2

    def fingerprint(self, data_dir):
        return repr(self)

    def fold(self, request):
        return _draw(self)


@cache
def _draw(population):
    generator, count = np.random.default_rng(0), len(population.shares)
    groups = generator.choice(count, TRAIN + TEST, p=population.shares)
    standing = groups / (count - 1) - 0.5
    skill, proxy = generator.normal(0.6 * standing), generator.normal(standing, 0.3 / count)
    merit = 2 * skill + 0.5 * standing + generator.logistic(size=len(groups))
    labels = np.searchsorted([0.5] if population.classes == 2 else [-1, 1], merit)
    columns = [Steps(name="skill", edges=tuple(np.linspace(-2, 2, 17)))] * 2
    columns.append(Steps(name="proxy", edges=tuple(np.linspace(-0.5, 0.5, 2 * count + 1)[1:-1])))
    cells = [skill, generator.normal(skill, 0.5), proxy]
    features = Encoding(columns=columns).features([c.codes(own) for c, own in zip(columns, cells, strict=True)])
    data = Data(features, labels, groups, tuple("abc"[: population.classes]), tuple("pqrstu"[:count]))
    return Fold(data, np.arange(TRAIN), np.arange(TRAIN, TRAIN + 100), np.arange(TRAIN, TRAIN + TEST))


def settings(overrides, **population):
    dataset = Population(name="population", **population)
    return [one.model_copy(update={"dataset": dataset}) for one in runs(f"{QUICK} {overrides}")]


def outcomes(overrides, device="cpu", **population):
    wanted = settings(overrides, **population)
    found = {outcome.run: outcome for outcome in execute(wanted, device)}
    return [found[one] for one in wanted]


def mean(found, column):
    return np.mean([outcome.rows[1][column] for outcome in found])


@pytest.mark.parametrize("shares", [(0.4, 0.6), (0.3, 0.4, 0.3), (0.15, 0.15, 0.2, 0.2, 0.15, 0.15)])
@pytest.mark.parametrize("name", ACTIVE)
def test_it_narrows_the_gap_between_any_number_of_groups(name, shares):
    plain, mitigated = ([one] for one in outcomes(f"fairness=none,{name}", shares=shares))
    # The reject option only equalises two pooled sides, which leaves gaps within each.
    factor = 0.75 if name == "reject_option" and len(shares) > 2 else 0.5
    assert mean(mitigated, GAP_COLUMNS["parity"]) < factor * mean(plain, GAP_COLUMNS["parity"])
    assert mean(mitigated, "accuracy") > mean(plain, "accuracy") - 0.04


@pytest.mark.parametrize("budget", ["privacy.epsilon=0.1", "privacy.epsilon=1", "optimizer=sgd"])
@pytest.mark.parametrize("metric", GAP_COLUMNS)
@pytest.mark.parametrize("name", BOUNDED)
def test_a_bound_holds_on_average_at_every_budget(name, metric, budget):
    found = outcomes(f"fairness={name} fairness.metric={metric} fairness.bound=0.04 seed=range(10) {budget}")
    gap = mean(found, GAP_COLUMNS[metric])
    if (name, metric) == ("reject_option", "equalized_odds"):  # its bound is on the mean of the two signed gaps
        rows = [[row for row in one.groups if (row["split"], row["kind"]) == ("test", "group")] for one in found]
        rates = ("true_positive_rate", "false_positive_rate")
        gap = np.mean([abs(sum(first[rate] - second[rate] for rate in rates)) / 2 for first, second in rows])
    # 0.01 is twice the sampling error of a gap on the one test split.
    assert gap <= 0.04 + 0.01
    assert mean(found, "accuracy") > 0.72


@pytest.mark.parametrize("name", ACTIVE)
def test_a_group_too_small_for_the_noise_is_named(name):
    (found,) = outcomes(f"fairness={name} privacy.epsilon=0.3", shares=(0.5, 0.001, 0.499))
    assert any("too small" in notice and ": q" in notice for notice in found.notices)
    (found,) = outcomes(f"fairness={name} privacy.epsilon=3")
    assert found.notices == ()


@pytest.mark.parametrize(
    "overrides", ["fairness=rate_constraint fairness.price_rate=1e-5 fairness.damping=0", "fairness=reject_option"]
)
def test_a_bound_that_is_not_met_is_reported_with_what_was_reached(overrides):
    (found,) = outcomes(f"{overrides} fairness.bound=0.02", shares=(0.3, 0.4, 0.3))
    (notice,) = (notice for notice in found.notices if "did not meet" in notice)
    reached = float(notice.partition("reached about ")[2].split()[0])
    assert reached == pytest.approx(mean([found], GAP_COLUMNS["parity"]), abs=0.03)
    assert found.rows[1]["bound_met"] is False


@pytest.mark.parametrize("name", MITIGATIONS)
def test_it_says_whether_prediction_needs_the_group(name):
    (found,) = outcomes(f"fairness={name}")
    assert found.rows[1]["needs_group"] == (name in ("thresholds", "reject_option"))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ACTIVE)
def test_a_run_is_the_same_in_a_pack_and_on_every_device(name, device):
    common = f"fairness={name} optimizer.steps=40"
    (alone,) = outcomes(f"{common} privacy.epsilon=2")
    packed = outcomes(f"{common} privacy.epsilon=1,2,4", device)[1]
    for column in ("accuracy", "auc_roc", GAP_COLUMNS["parity"]):
        assert packed.rows[1][column] == pytest.approx(alone.rows[1][column], abs=0.003)


@pytest.mark.parametrize("name", ACTIVE)
def test_intersections_work_on_real_data(name):
    (found,) = execute([run(f"dataset=compas dataset.groups=[sex,age_cat] fairness={name}")])
    (plain,) = execute([run("dataset=compas dataset.groups=[sex,age_cat]")])
    assert sum(row["kind"] == "group" and row["split"] == "test" for row in found.groups) == 6
    assert mean([found], GAP_COLUMNS["parity"]) < 0.7 * mean([plain], GAP_COLUMNS["parity"])


@pytest.mark.parametrize("name", ACTIVE)
def test_three_classes_work_or_are_refused_by_name(name):
    if run(f"fairness={name}").fairness.two_classes_only:
        with pytest.raises(UserError, match="needs two classes, not 3"):
            plan(*settings(f"fairness={name}", classes=3))
        return
    plain, mitigated = (outcomes(f"fairness={one} seed=range(6)", classes=3) for one in ("none", name))
    # Reweighing promises no bound, only a narrower gap.
    wanted = 0.05 + 0.01 if name in BOUNDED else mean(plain, GAP_COLUMNS["parity"]) - 0.1
    assert mean(mitigated, GAP_COLUMNS["parity"]) <= wanted
    assert mean(mitigated[:1], GAP_COLUMNS["parity"]) <= wanted


@pytest.mark.parametrize(
    "method", [f"optimizer={rule}" for rule in RULES] + [f"optimizer=dpsgd_f fairness={name}" for name in ACTIVE]
)
def test_dp_accounting_confirms_the_total_of_the_noise_that_was_drawn(method, monkeypatch):
    drawn, answer = [], Query.answer

    def watched(query, exact, generator, sensitivity=1.0):
        drawn.append(query.noise_multiplier * sensitivity)  # one person moves one cell of each histogram by 1
        return answer(query, exact, generator, sensitivity)

    monkeypatch.setattr(Query, "answer", watched)
    (setting,) = settings(f"{method} privacy.epsilon=1 optimizer.steps=100")
    (found,) = execute([setting])
    recipe = plan(setting).recipe
    joint = sum(noise**-2 for noise in vars(recipe.noise).values() if noise) ** -0.5
    step = dp_accounting.PoissonSampledDpEvent(512 / TRAIN, dp_accounting.GaussianDpEvent(joint))
    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-3).compose(step, 100)
    if drawn:
        accountant.compose(dp_accounting.GaussianDpEvent(1 / math.sqrt(sum(noise**-2 for noise in drawn))))
    assert bool(drawn) == any(name in method for name in ("thresholds", "reject_option", "reweighing"))
    assert found.rows[0]["epsilon_spent"] == pytest.approx(accountant.get_epsilon(1e-5), rel=0.005)
    assert 0.99 <= found.rows[0]["epsilon_spent"] <= 1


def test_the_unaccounted_fit_exists_only_in_its_experiment():
    with pytest.raises(UserError, match="only inside experiment=pannekoek"):
        plan(run("fairness=reject_option fairness.accounted=false"))
