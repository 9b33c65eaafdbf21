"""The training step, written once for every rule, model and device."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from dpfair.config import Config
from dpfair.data.dataset import Data
from dpfair.engine.batch import Array, Batch
from dpfair.engine.device import Device
from dpfair.engine.member import Member
from dpfair.engine.one_pass import Learner
from dpfair.engine.optimizer import ClippingRule

C = TypeVar("C", bound=Config)


def stack_key(config: Config) -> tuple[Any, ...]:
    """What the configs in one stack must share: their class, and every field that cannot be a column."""
    free = ("name", "epochs", "steps", "count_noise", "schedule")  # read outside the step, from each run's own config
    return type(config), *(item for item in vars(config).items() if type(item[1]) is not float and item[0] not in free)


def as_columns(put: Callable[[np.ndarray], Array], configs: Sequence[C]) -> C:
    """One config that stands for a stack's: each float field is a column with a row per run."""
    values = {name: [vars(config)[name] for config in configs] for name in vars(configs[0])}
    floats = {name: column for name, column in values.items() if all(type(value) is float for value in column)}
    return configs[0].model_copy(update={name: put(np.array(column)[:, None]) for name, column in floats.items()})


class Step:
    """Call it with one batch per run to update a stack's weights.

    The optimiser receives (sum of scaled gradients + normal noise x multiplier x bound) / expected batch size.
    """

    def __init__(self, device: Device, data: Data, learner: Learner, members: Sequence[Member]) -> None:
        self.device, self.learner, self.replayable = device, learner, learner.replayable
        optimizer = as_columns(device.put, [member.optimizer for member in members])
        self._rule = optimizer if isinstance(optimizer, ClippingRule) else None
        self._objective = as_columns(device.put, [member.objective for member in members])
        self._adjusts = self._objective.adjusts
        self.done = 0  # steps
        self._group_count = len(data.group_names)
        self._labels, self._groups = device.put(data.labels), device.put(data.groups % (self._group_count + 1))
        self._noise = {
            name: None if value is None else device.put(np.array([[vars(member.noise)[name]] for member in members]))
            for name, value in vars(members[0].noise).items()
        }
        self._secure = [member.randomness.generator("noise") for member in members if member.randomness.secure]
        self.replayable &= not self._secure
        self.rule_state = self._stacked([member.optimizer.initial_state(self._group_count) for member in members])
        self.objective_state = self._stacked([member.state for member in members])
        self._flat = [
            (weights.reshape(len(members), -1), learner.gradients[name].reshape(len(members), -1))
            for name, weights in learner.weights.items()
        ]
        self.moments = [
            device.put(np.zeros((2, *weights.shape), np.float32)) if optimizer.update == "adam" else None
            for weights, _ in self._flat
        ]

    def _stacked(self, states: Sequence[dict[str, np.ndarray]]) -> dict[str, Array]:
        return {name: self.device.put(np.stack([state[name] for state in states]).astype(float)) for name in states[0]}

    def __call__(self, rows: Array, keys: Array, divisors: Array, rates: Array, corrections: Array) -> None:
        device, learner, xp = self.device, self.learner, self.device.xp
        self._keys, self._position = keys, 0
        logits = learner.forward(rows, keys)
        gradients = device.loss_gradient(logits, self._labels, rows)
        batch = Batch(xp, rows, self._labels, self._groups, self._group_count, divisors, logits)
        counted, weights, largest = rows >= 0, 1 / divisors, 1 / divisors
        if self._adjusts:
            self._open(batch, self.objective_state, self._noise["objective"], counted)
            gradients = self._objective.adjust(batch, gradients)
            if weighed := self._objective.weigh(batch):
                weights, largest = xp.minimum(weighed[0].clip(min=0), weighed[1]) * weights, weighed[1] * largest
            self._close(batch, self.objective_state)
        squared_norms = learner.backward(gradients, norms=self._rule is not None)
        if self._rule is None:
            learner.accumulate(counted * weights, keep=None)
        else:
            # A row whose gradient is not finite adds nothing, or one person could decide the whole output.
            keep = xp.isfinite(squared_norms)
            counted = counted & keep
            batch.norms = xp.sqrt(xp.where(keep, squared_norms, 0.0))
            self._open(batch, self.rule_state, self._noise["rule"], counted)
            scales = xp.where(counted, self._rule.scales(batch) * weights, 0.0)
            deviations = xp.asarray(self._noise["gradient"] * self._rule.bound(batch) * largest, dtype=xp.float32)
            self._close(batch, self.rule_state)
            learner.accumulate(xp.asarray(scales, dtype=xp.float32), keep)
            for _, gradient in self._flat:
                self._add_noise(gradient, deviations)
        learner.constrain()
        for (weights, gradient), moments in zip(self._flat, self.moments, strict=True):
            device.update(weights, gradient, moments, rates, corrections)

    def finish(self) -> None:
        """Follow each step. Unlike the step, this is never recorded, so it may branch."""
        self.done += 1
        self._objective.settle(self.device.xp, self.objective_state, self.done)

    def _open(self, batch: Batch, state: dict[str, Array], noise: Array | None, counted: Array) -> None:
        batch.state = dict(state)
        batch.counter = None if noise is None else partial(self._count, noise, counted)

    def _close(self, batch: Batch, state: dict[str, Array]) -> None:
        for name, array in state.items():
            if batch.state[name] is not array:
                array[...] = batch.state[name]  # in place, since a CUDA graph replays fixed addresses

    def _count(self, noise: Array, counted: Array, cells: Array, size: int) -> Array:
        counts = self.device.count(cells, counted, size)
        self._add_noise(counts, noise)
        return counts

    def _add_noise(self, values: Array, deviations: Array) -> None:
        if not self._secure:
            self.device.add_noise(values, deviations, self._keys, self._position)
            self._position += values.shape[1]
            return
        # Drawn and added in double precision, so that rounding to single hides the sampler's own gaps.
        normal = np.stack([generator.standard_normal(values.shape[1]) for generator in self._secure])
        values[...] = self.device.put(self.device.get(values) + normal * self.device.get(deviations))
