"""Small made-up data, and short ways to build configs and train on it."""

from pathlib import Path

import numpy as np
import pytest
import torch

from dpfair.data.dataset import Data
from dpfair.data.features import Images, SparseRows
from dpfair.engine.device import open_device
from dpfair.engine.learners import architecture
from dpfair.engine.member import Member, Noise
from dpfair.engine.step import Step
from dpfair.privacy.ledger import Schedule
from dpfair.privacy.randomness import Randomness
from dpfair.runs.recipe import NO_MITIGATION
from dpfair.sweep.compose import compose_runs

CONF = Path(__file__).parents[1] / "conf"
RULES = sorted(path.stem for path in (CONF / "optimizer").glob("*.yaml") if path.stem != "sgd")
MITIGATIONS = sorted(path.stem for path in (CONF / "fairness").glob("*.yaml"))
CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))
DEVICES = ["cpu", "torch:cpu", CUDA]


def runs(overrides):
    return compose_runs(overrides.split()).runs


def run(overrides=""):
    (only,) = runs(overrides)
    return only


def table(rows=64, classes=2, groups=2, width=41, slots=4, seed=0, offset=True):
    generator = np.random.default_rng(seed)
    columns = np.argsort(generator.random((rows, width)), axis=1)[:, :slots]
    base = generator.normal(size=width) * 0.2 * offset
    return labelled(SparseRows(columns, generator.normal(size=(rows, slots)), base), classes, groups, seed)


def images(rows=12, shape=(9, 8, 3), classes=3):
    return labelled(Images(np.random.default_rng(0).integers(256, size=(rows, *shape), dtype=np.uint8)), classes)


def labelled(features, classes=2, groups=2, seed=0):
    generator = np.random.default_rng(seed + 1)
    labels, members = generator.integers(classes, size=len(features)), generator.integers(groups, size=len(features))
    return Data(features, labels, members, tuple("abcdefghij"[:classes]), tuple("pqrstuvw"[:groups]))


class Bench:
    """One model whose steps a test takes by hand, on batches of its choosing."""

    def __init__(self, data, model, optimizer, device="cpu", noise=None, objective=NO_MITIGATION, state=None, seed=0):
        self.device, self.data = open_device(device), data
        self.shaped = architecture(model, data.features.shape, len(data.class_names))
        self.initial = self.shaped.initial_weights(data.features.shape, Randomness(0))
        self.learner = self.shaped.learner(self.device, data.features, [self.initial], optimizer.private)
        silent = Noise(0.0, 0.0, 0.0)
        member = Member(optimizer, objective, Schedule(1, 1, 1), noise or silent, None, Randomness(seed), state or {})
        self.step = Step(self.device, data, self.learner, [member])

    def gradients(self, rows, divisor=1.0, key=0):
        """What the optimiser receives for this batch. The weights stay as they are."""
        padded = np.array([[[*rows, -1, -1]]], np.int32)
        numbers = [np.full((1, 1, 1), value, np.float32) for value in (divisor, 0, 1)]
        self.device.repeat(self.step, padded, np.array([[key]]), *numbers)
        return {name: self.device.get(gradient)[0] for name, gradient in self.learner.gradients.items()}


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in arrays.values()])
