"""Put each of many canaries into a training by a coin, and guess from the noised gradients which went in.

Each canary has an input column of its own in a linear model, so its gradient lies on weights that no other touches.
"""

from dataclasses import dataclass, replace

import numpy as np

from dpfair.auditing import neighbours
from dpfair.auditing.bound import lower_bound
from dpfair.auditing.watched import Watched
from dpfair.data.dataset import Data
from dpfair.data.features import SparseRows
from dpfair.engine.batch import Array
from dpfair.engine.device import Device
from dpfair.engine.member import Member
from dpfair.engine.one_pass import OnePass
from dpfair.engine.trainer import train
from dpfair.models.network import Dense, Network
from dpfair.privacy.randomness import SECURE
from dpfair.privacy.rdp import privacy_loss

_DRAWS, _CANARIES = 12_000_000, (1_000, 10_000)


@dataclass(frozen=True)
class Guesses:
    canaries: int
    made: int
    right: int
    epsilon: float  # the lower bound
    ceiling: float  # the lower bound, had the most guesses all been right
    chances: int  # for a canary to be sampled
    sampled: int


@dataclass(frozen=True)
class _Training:
    inside: np.ndarray  # whether each canary went in, from the likeliest to the least
    sampled: int

    def right(self, guesses: int) -> int:
        return int(self.inside[: guesses // 2].sum() + (~self.inside[-(guesses // 2) :]).sum())


def guess(device: Device, like: Data, member: Member, delta: float, level: float, secure: bool) -> Guesses:
    """Train as `member` does, on canaries with the classes and groups of `like`. `member` must be seeded."""
    classes, seeded = len(like.class_names), member.randomness
    count = int(np.clip(_DRAWS // (member.schedule.steps * classes), *_CANARIES))
    few = _table(like, _CANARIES[0])
    canary = neighbours.measure(device, few, _learner(device, few), member, level, secure=False).canary
    data = _table(like, count, canary.label, canary.group)

    # The bound holds only for a number of guesses that was fixed beforehand, so a rehearsal chooses it.
    rehearsal = _train(device, data, replace(member, randomness=replace(seeded, fold=seeded.fold + 1)), canary.size)
    options = 2 * np.geomspace(25, 0.45 * count, 10).round().astype(int)  # the coins never fall exactly half and half
    made = int(max(options, key=lambda made: lower_bound(count, made, rehearsal.right(made), delta, level)))

    training = _train(device, data, replace(member, randomness=SECURE if secure else seeded), canary.size)
    right = training.right(made)
    return Guesses(
        count,
        made,
        right,
        lower_bound(count, made, right, delta, level),
        lower_bound(count, options[-1], options[-1], delta, level),
        int(training.inside.sum()) * member.schedule.steps,
        training.sampled,
    )


def _table(like: Data, count: int, label: int = 0, group: int = 0) -> Data:
    features = SparseRows(np.arange(count)[:, None], np.ones((count, 1)), np.zeros(count))
    return Data(features, np.full(count, label), np.full(count, group), like.class_names, like.group_names)


def _learner(device: Device, data: Data) -> OnePass:
    network = Network(input_shape=data.features.shape, layers=(Dense(outputs=len(data.class_names), bias=False),))
    return OnePass(device, data.features, network, [{name: np.zeros(s) for name, s in network.weight_shapes.items()}])


def _train(device: Device, data: Data, member: Member, size: float) -> _Training:
    classes, rate = len(data.class_names), member.schedule.sample_rate
    inside = member.randomness.generator("coins").random(len(data.labels)) < 0.5
    direction = 1 / classes - np.eye(classes)[data.labels[0]]
    noise = max(member.noise.gradient, 0.1)
    scores = np.zeros(len(inside))
    batches: list[int] = []

    def watch(rows: Array) -> None:
        (gradient,) = learner.gradients.values()
        along = np.nan_to_num(device.get(gradient)[0, :-1] @ direction)
        # The log likelihood ratio, in units of the deviation that this step shows: rules may move theirs.
        scores[:] += privacy_loss(along * noise / max(along.std(), 1e-300), rate, noise)
        batches.append(int((rows >= 0).sum()))

    learner = Watched(_learner(device, data), watch)
    learner.sizes = size
    resting = member.optimizer.model_copy(update={"update": "sgd", "lr": 0.0})  # so that gradients never fade
    list(train(device, data, learner, [replace(member, optimizer=resting, rows=np.flatnonzero(inside))]))
    return _Training(inside[np.argsort(-scores, kind="stable")], sum(batches))
