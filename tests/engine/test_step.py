"""The step against a per-example autograd loop and against Opacus, with the noise off."""

import copy
import math

import numpy as np
import pytest
import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from torch import nn
from toy import DEVICES, RULES, Bench, flat, images, labelled, run, table

from dpfair.data.features import SparseRows
from dpfair.engine.device import open_device
from dpfair.engine.learners import architecture
from dpfair.engine.member import Member, Noise
from dpfair.engine.trainer import train
from dpfair.errors import UserError
from dpfair.models.module import TorchModel, weights_of
from dpfair.privacy.ledger import Schedule
from dpfair.privacy.randomness import Randomness
from dpfair.runs.recipe import NO_MITIGATION


class Residual(nn.Module):
    def __init__(self, width, classes):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(width, 8), nn.LayerNorm(8), nn.Linear(8, classes)

    def forward(self, inputs):
        hidden = self.first(inputs)
        return self.last(hidden + self.norm(hidden).relu())


class Centred(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs - inputs.mean(dim=0))


def tied(width, classes):
    shared = nn.Linear(8, 8)
    return nn.Sequential(nn.Linear(width, 8), shared, nn.Tanh(), shared, nn.Linear(8, classes))


def repeated_convolution(channels, classes):
    twice = nn.Conv2d(channels, channels, 3, padding=1)
    return nn.Sequential(twice, nn.GELU(), twice, nn.Flatten(), nn.Linear(channels * 72, classes))


def tied_convolutions(channels, classes):
    first, second = nn.Conv2d(channels, channels, 3), nn.ConvTranspose2d(channels, channels, 3)
    second.weight = first.weight
    return nn.Sequential(first, nn.GELU(), second, nn.Flatten(), nn.Linear(channels * 72, classes))


BUILDERS = {
    "tanh": lambda w, k: nn.Sequential(nn.Linear(w, 48), nn.Tanh(), nn.Linear(48, 19), nn.Tanh(), nn.Linear(19, k)),
    "relu": lambda w, k: nn.Sequential(
        nn.Linear(w, 6), nn.ReLU(), nn.Linear(6, 6, bias=False), nn.ReLU(), nn.Linear(6, 1)
    ),
    "linear": lambda w, k: nn.Linear(w, k),
    "cnn": lambda c, k: nn.Sequential(
        nn.Conv2d(c, 32, 3), nn.Tanh(), nn.Conv2d(32, 16, 3), nn.Tanh(), nn.Flatten(), nn.Linear(16 * 5 * 4, k)
    ),
    "strided": lambda c, k: nn.Sequential(
        nn.Conv2d(c, 5, 2, padding=1, bias=False),
        nn.ReLU(),
        nn.Conv2d(5, 19, 3, 2, 1),
        nn.Flatten(),
        nn.Linear(19 * 25, k),
    ),
    "pooled": lambda c, k: nn.Sequential(
        nn.Conv2d(c, 4, 3), nn.ReLU(True), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, k)
    ),
    "grey": lambda c, k: nn.Sequential(
        nn.Conv2d(c, 4, 3), nn.GELU(), nn.Conv2d(4, 2, 3), nn.Flatten(), nn.Linear(40, k)
    ),
    "repeated_convolution": repeated_convolution,
    "tied_convolutions": tied_convolutions,
    "only_convolutions": lambda c, k: nn.Sequential(
        nn.Conv2d(c, 4, 3), nn.GELU(), nn.Conv2d(4, k, (7, 6)), nn.Flatten()
    ),
    "residual": Residual,
    "tied": tied,
    "dropout": lambda w, k: nn.Sequential(nn.Linear(w, 64), nn.Dropout(), nn.Linear(64, k)),
    "batch_norm": lambda w, k: nn.Sequential(nn.Linear(w, 32), nn.BatchNorm1d(32), nn.Linear(32, k)),
    "centred": Centred,
    "wrong_classes": lambda w, k: Residual(w, 7),
}
FAST = ["tanh", "relu", "linear", "cnn", "strided"]
THROUGH_OPACUS = ["pooled", "grey", "residual", "tied", *(name for name in BUILDERS if "convolution" in name)]


class Named(TorchModel):
    def build(self, shape, classes):
        return BUILDERS[self.name](shape[0], classes)


def data_for(name):
    if name in ("cnn", "strided", "pooled", "grey") or "convolution" in name:
        return images(shape=(9, 8, 1 if name == "grey" else 3))
    return table(classes={"relu": 2, "tanh": 2}.get(name, 3), groups=3)


def twin(name, data):
    """The module with the engine's initial weights, and the inputs as it takes them."""
    module = Named(name=name).seeded(
        data.features.shape, len(data.class_names), Randomness(0).generator("initial weights")
    )
    return module, torch.tensor(data.features.dense()).movedim(-1, 1).contiguous()  # Opacus assumes these strides


def losses(logits, labels):
    logits = logits if logits.shape[1] > 1 else torch.cat([torch.zeros_like(logits), logits], dim=1)
    return nn.functional.cross_entropy(logits, torch.tensor(labels).long(), reduction="none")


def in_engine_layout(module, values, network):
    holder = copy.deepcopy(module)
    for parameter, value in zip(holder.parameters(), values, strict=True):
        parameter.data = value
    return flat(weights_of(holder, network) if network else {n: p.detach() for n, p in holder.named_parameters()})


def example_gradients(name, data, network):
    module, inputs = twin(name, data)
    each = (losses(module(inputs[[i]]), data.labels[[i]])[0] for i in range(len(inputs)))
    return np.stack(
        [in_engine_layout(module, torch.autograd.grad(loss, list(module.parameters())), network) for loss in each]
    )


def published_scales(rule, norms, groups):
    """Each rule's formula, written out one example at a time."""
    clip = rule.clip
    if rule.name == "dpsgd_f":
        shares = [np.mean(norms[groups == g] > clip) if (groups == g).any() else 1 for g in range(3)]
        return [
            min(1, clip * (1 + shares[g] / (np.mean(shares) + 1e-8)) / r) for r, g in zip(norms, groups, strict=True)
        ]
    formula = {
        "dpsgd": lambda r: min(1, clip / r),
        "dpsgd_global": lambda r: clip / rule.z if r <= rule.z else 0,
        "dpsgd_global_adapt": lambda r: clip / max(r, rule.z),
        "dpsgd_auto": lambda r: clip / (r + 0.01),
        "dpsgd_bounded": lambda r: 1 / max(r, clip, rule.lowest_clip),
    }[rule.name]
    return [formula(norm) for norm in norms]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", FAST + THROUGH_OPACUS)
@pytest.mark.parametrize("clip", [0.1, "median"])
def test_dpsgd_equals_a_per_example_loop_for_every_kind_of_model(device, name, clip, monkeypatch):
    monkeypatch.setattr("dpfair.engine.hooks._SLICE_FLOATS", 2_000)  # so that a batch has several slices
    data = data_for(name)
    network = Named(name=name).network(data.features.shape, len(data.class_names))
    assert (network is not None) == (name in FAST)
    examples = example_gradients(name, data, network)
    norms = np.linalg.norm(examples, axis=1)
    rule = run(f"optimizer.clip={np.median(norms) if clip == 'median' else clip}").optimizer
    got = flat(Bench(data, Named(name=name), rule, device).gradients(range(len(norms)), divisor=7))
    np.testing.assert_allclose(got, np.minimum(1, rule.clip / norms) @ examples / 7, atol=3e-6, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["tanh", "residual"])
@pytest.mark.parametrize("choice", RULES)
def test_every_rule_equals_its_formula(device, name, choice):
    data = data_for(name)
    examples = example_gradients(name, data, Named(name=name).network(data.features.shape, len(data.class_names)))
    norms = np.linalg.norm(examples, axis=1)
    middle = float(np.median(norms))
    rule = run(f"optimizer={choice} optimizer.clip={middle * 0.9} optimizer.z={middle}").optimizer
    got = flat(Bench(data, Named(name=name), rule, device).gradients(range(64), divisor=50))
    np.testing.assert_allclose(got, published_scales(rule, norms, data.groups) @ examples / 50, atol=2e-6, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_adaptive_bounds_move_as_published_and_divide_by_the_expected_batch(device):
    data = data_for("tanh")
    norms = np.linalg.norm(example_gradients("tanh", data, Named(name="tanh").network((41,), 2)), axis=1)
    start = float(np.median(norms))
    clip = start / 2.5
    for overrides, key, expected in [
        (f"dpsgd_global_adapt optimizer.z={start}", "z", start * math.exp(32 / 100 - 0.1)),
        (
            f"dpsgd_bounded optimizer.clip={clip} optimizer.lowest_clip=0.01",
            "clip",
            clip * math.exp(0.2 * (0.32 - 0.5)),
        ),
        ("dpsgd_bounded optimizer.clip=50 optimizer.lowest_clip=49", "clip", 49),
    ]:
        bench = Bench(data, Named(name="tanh"), run(f"optimizer={overrides}").optimizer, device)
        bench.gradients(range(64), divisor=100)
        assert float(bench.step.rule_state[key][0, 0]) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["tanh", "relu", "cnn", "residual"])
@pytest.mark.parametrize("update", ["sgd", "adam"])
@pytest.mark.parametrize("choice", ["sgd", "dpsgd"])
def test_whole_trainings_equal_opacus_and_torch(device, name, update, choice):
    data, steps = data_for(name), 6
    count = len(data.labels)
    lr = 0.01 if update == "adam" else 0.3
    optimizer = run(
        f"optimizer={choice} optimizer.update={update} optimizer.lr={lr} optimizer.schedule=linear optimizer.clip=1"
    ).optimizer
    shaped, opened = architecture(Named(name=name), data.features.shape, len(data.class_names)), open_device(device)
    learner = shaped.learner(
        opened, data.features, [shaped.initial_weights(data.features.shape, Randomness(0))], optimizer.private
    )
    member = Member(optimizer, NO_MITIGATION, Schedule(1, steps, count), Noise(), np.arange(count), Randomness(0))
    (snapshot,) = train(opened, data, learner, [member])

    module, inputs = twin(name, data)
    plain = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[update](module.parameters(), lr=lr)
    model, stepper = module, plain
    if optimizer.private:
        model = GradSampleModule(module)
        stepper = DPOptimizer(plain, noise_multiplier=0, max_grad_norm=1, expected_batch_size=count)
    for step in range(steps):
        plain.param_groups[0]["lr"] = lr * (1 - step / steps)
        stepper.zero_grad()
        losses(model(inputs), data.labels).mean().backward()
        stepper.step()
    expected = in_engine_layout(twin(name, data)[0], [p.detach() for p in module.parameters()], shaped.network)
    np.testing.assert_allclose(flat(snapshot.weights), expected, atol=1e-4 if update == "adam" else 1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_dense_and_sparse_inputs_agree(device):
    sparse = table(width=200)
    dense = labelled(SparseRows.from_dense(sparse.features.dense()))
    first, second = (
        flat(Bench(data, run().model, run().optimizer, device).gradients(range(64))) for data in (sparse, dense)
    )
    assert np.abs(first).max() > 0.01
    np.testing.assert_allclose(first, second, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["tanh", "relu", "linear", "residual"])
@pytest.mark.parametrize("value", [np.inf, np.nan, 1e38])
@pytest.mark.parametrize("slots", [4, 41])
def test_a_row_that_is_not_finite_contributes_nothing(device, name, value, slots):
    data = table(slots=slots)
    data.features.values[[5, -1], 0] = value  # the last row is also what padding reads
    bench = Bench(data, Named(name=name), run().optimizer, device)
    with np.errstate(all="ignore"):
        without, with_it = flat(bench.gradients([0, 1, 2])), flat(bench.gradients([0, 5, 1, 2]))
    assert np.abs(without).max() > 0
    np.testing.assert_allclose(with_it, without, atol=1e-6, equal_nan=False)


def test_dropout_uses_one_mask_for_the_norm_and_the_sum_and_follows_the_key():
    bench = Bench(table(), Named(name="dropout"), run("optimizer.clip=0.01").optimizer)
    first, again, other = (flat(bench.gradients([3], key=key)) for key in (1, 1, 2))
    assert np.linalg.norm(first) == pytest.approx(0.01, rel=1e-4)
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize(
    ("name", "message"),
    [("batch_norm", "BatchNorm1d at layer '1'.*LayerNorm"), ("centred", "other examples"), ("wrong_classes", "logits")],
)
def test_modules_that_cannot_be_private_are_refused(name, message):
    with pytest.raises(UserError, match=message):
        architecture(Named(name=name), (41,), 2)
