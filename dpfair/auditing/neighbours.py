"""Take one step on batches that differ in one example, and weigh the difference against the step's measured noise.

Guessing at canaries cannot tell half the noise from all of it. This can, and it trusts neither the rule's bound nor
the engine's norms.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from dpfair.auditing.watched import Watched
from dpfair.data.dataset import Data
from dpfair.engine.batch import Array
from dpfair.engine.device import Device
from dpfair.engine.member import Member
from dpfair.engine.one_pass import Learner
from dpfair.engine.step import Step
from dpfair.privacy.randomness import SECURE

_POWERS = np.arange(-9.0, 16.0)  # of ten, on a canary's loss; the squares of larger ones overflow
_MOST_CANARIES = 24
_OTHERS = 6
_WARM_UP = 20
_SPARE_CELLS = 1_000
_DRAWS, _REPEATS = 8_000_000, (16, 500)
_ROUNDING = 1e-3

Outputs = dict[str, np.ndarray]


@dataclass(frozen=True)
class Canary:
    label: int
    group: int
    size: float  # the factor on its loss


@dataclass(frozen=True)
class Exposure:
    """The noise, in multiples of the most that one example was seen to change a step."""

    multiplier: float
    highest: float  # the upper end of its confidence interval
    unnoised: tuple[str, ...]  # what the example changed that has no noise at all
    canary: Canary


class _Step(Step):
    """A step that can be taken again from the same state, and be given the noisy counts that it got before."""

    def __init__(self, device: Device, data: Data, learner: Learner, member: Member) -> None:
        self.watched = Watched(learner)
        super().__init__(device, data, self.watched, [member])
        self._divisor = member.schedule.expected_batch
        kept = {
            "the optimizer's state": self.rule_state,
            "the mitigation's state": self.objective_state,
            "the weights": learner.weights,  # a module may write to them outside the update
        }
        self.state = {f"{kind} '{name}'": array for kind, arrays in kept.items() for name, array in arrays.items()}

    def _count(self, noise: Array, counted: Array, cells: Array, size: int) -> Array:
        # Spare cells, which no example falls in, give many more draws of this query's noise.
        name = f"the counts of query {len(self._outputs) + 1}"
        self._outputs[name] = self.device.get(super()._count(noise, counted, cells, size + _SPARE_CELLS))
        return self.device.put((self._answers or self._outputs)[name][:, :size])

    def take(self, rows: np.ndarray, sizes: np.ndarray, key: int, start: Outputs, answers: Outputs | None) -> Outputs:
        """All that the step gives out or keeps, at a learning rate of zero."""
        put = self.device.put
        for name, array in self.state.items():
            if name in start:
                array[...] = put(start[name])
        self._answers = answers
        self._outputs: Outputs = {}
        self.watched.sizes = put(sizes[None, :, None])
        numbers = (put(np.full((1, 1), value, float)) for value in (self._divisor, 0, 1))
        self(put(rows[None].astype(np.int32)), put(np.array([key])), *numbers)
        arrays = {f"the gradient of {name}": array for name, array in self.watched.gradients.items()} | self.state
        outputs = self._outputs | {name: self.device.get(array) for name, array in arrays.items()}
        return {name: array.astype(float) for name, array in outputs.items()}


def measure(device: Device, data: Data, learner: Learner, member: Member, level: float, secure: bool) -> Exposure:
    """Search labels, groups and gradient sizes for the example that shows most. `member` must be seeded."""
    generator = member.randomness.generator("neighbours")
    classes, groups = len(data.class_names), len(data.group_names)
    cells = np.resize(generator.permutation(classes * (groups + 1)), len(data.labels))
    data = replace(data, labels=cells % classes, groups=cells // classes - 1)
    member = replace(member, optimizer=member.optimizer.model_copy(update={"update": "sgd"}))
    step = _Step(device, data, learner, member)
    others, other_sizes = generator.integers(len(cells), size=_OTHERS), np.geomspace(0.01, 100, _OTHERS)

    def take(on: _Step, row: int, power: float, key: int, answers: Outputs | None) -> Outputs:
        with np.errstate(all="ignore"):
            return on.take(np.append(row, others), np.append(10.0**power, other_sizes), key, start, answers)

    start: Outputs = {}
    for key in generator.integers(2**63, size=_WARM_UP):  # so that prices and adaptive bounds have left their start
        take(step, -1, 0, key, None)
        step.finish()
        start = {name: device.get(array) for name, array in step.state.items()}
    key = int(generator.integers(2**63))
    base = take(step, -1, 0, key, None)

    noisy = _Step(device, data, learner, replace(member, randomness=SECURE)) if secure else step
    repeats = int(np.clip(_DRAWS // sum(array.size for array in base.values()), *_REPEATS))
    spread = _Spread(base)
    for other_key in generator.integers(2**63, size=repeats):
        spread.add(take(noisy, -1, 0, other_key, base))
    variances, highest = spread.variances(), spread.variances(level / len(base))

    def changes(row: int, power: float) -> dict[str, float]:
        outputs = take(step, row, power, key, base)
        squares = {name: float(((outputs[name] - base[name]) ** 2).sum()) for name in base}
        return {name: math.inf if math.isnan(square) else square for name, square in squares.items() if square}

    def multiplier(row: int, power: float, noise: dict[str, float] = variances) -> float:
        # Queries on one batch are one Gaussian mechanism, whose inverse squared multipliers add up.
        strength = sum(square / max(noise[name], 1e-200) for name, square in changes(row, power).items())
        return strength**-0.5 if strength else math.inf

    rows = range(min(classes * (groups + 1), len(cells), _MOST_CANARIES))
    found = {(power, row): multiplier(row, power) for row in rows for power in _POWERS}
    for reach in (1, 0.1, 0.01):  # a rule that drops long gradients is most exposed just below its limit
        power, row = _most_exposed(found)
        nearby = (power + np.linspace(-reach, reach, 21)).clip(max=_POWERS[-1])
        found |= {(near, row): multiplier(row, near) for near in nearby}
    power, row = _most_exposed(found)
    worst = min(found, key=found.__getitem__)[::-1]
    return Exposure(
        multiplier(*worst),
        multiplier(*worst, highest) * (1 + _ROUNDING),
        tuple(name for name in changes(*worst) if not variances[name]),
        Canary(int(data.labels[row]), int(data.groups[row]), float(10**power)),
    )


def _most_exposed(found: dict[tuple[float, int], float]) -> tuple[float, int]:
    """Of those that tie, the largest: it stays oversized wherever an adaptive bound moves."""
    least = min(found.values())
    return max(candidate for candidate, multiplier in found.items() if multiplier <= least * (1 + _ROUNDING))


class _Spread:
    """The variance of each output over repeats of one step, by Welford's method."""

    def __init__(self, like: Outputs) -> None:
        self._repeats = 0
        self._means, self._squares = ({name: np.zeros_like(array) for name, array in like.items()} for _ in range(2))

    def add(self, outputs: Outputs) -> None:
        self._repeats += 1
        for name, array in outputs.items():
            miss = array - self._means[name]
            self._means[name] += miss / self._repeats
            self._squares[name] += miss * (array - self._means[name])

    def variances(self, level: float = 0.5) -> dict[str, float]:
        """Values that the true variances exceed with a chance of `level` each."""
        return {name: self._pooled(squares, self._means[name], level) for name, squares in self._squares.items()}

    def _pooled(self, squares: np.ndarray, means: np.ndarray, level: float) -> float:
        live = int(np.count_nonzero((squares != 0) | (means != 0)))  # a layer without a bias keeps a row of zeros
        return float(np.nan_to_num(squares.sum() / chdtri(max(live, 1) * (self._repeats - 1), 1 - level)))
