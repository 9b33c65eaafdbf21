"""Train a stack of models of one shape from their first step to their last."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dpfair.data.dataset import Data
from dpfair.engine import checkpoint
from dpfair.engine.batch import Array
from dpfair.engine.constants import BETA1, BETA2
from dpfair.engine.device import Device
from dpfair.engine.member import Member
from dpfair.engine.one_pass import Learner
from dpfair.engine.sampling import PoissonSampler, ShuffleSampler, padded
from dpfair.engine.step import Step
from dpfair.models.network import Weights

CHECKPOINT_SECONDS = 5.0
_WORK_PER_SAVE = 50  # so that saving a large stack takes at most 2% of the time
_BLOCK_EXAMPLES = 16_384


@dataclass(frozen=True)
class Snapshot:
    """A member at one of its stops."""

    member: int
    steps: int
    weights: Weights
    state: dict[str, np.ndarray]  # the objective's


def train(
    device: Device,
    data: Data,
    learner: Learner,
    members: Sequence[Member],
    saved: Path | None = None,
    progress: Callable[[float], None] | None = None,
) -> Iterator[Snapshot]:
    """Yield each member at each of its stops. `progress` gets shares of the whole that sum to 1.

    With `saved`, a long training keeps a checkpoint there and resumes from it. Batches and noise are functions of the
    step's number, so a resumed run meets the same noise with the same gradients.
    """
    step = Step(device, data, learner, members)
    samplers = [_sampler(member, data) for member in members]
    stops = sorted({stop for member in members for stop in member.stops})
    length = min(max(_BLOCK_EXAMPLES // members[0].optimizer.batch_size, 8), 512)
    report = progress or (lambda share: None)
    done = step.done = checkpoint.restore(saved, _arrays(step), device, before=stops[0]) if saved else 0
    report(done / stops[-1])
    due = time.monotonic() + CHECKPOINT_SECONDS
    for first in range(done - done % length, stops[-1], length):
        blocks = [sampler.block(first, length) for sampler in samplers]
        numbers = np.arange(first, first + length)
        feeds = [
            padded(blocks),
            np.stack([block.keys for block in blocks], axis=1),
            np.stack([block.divisors for block in blocks], axis=1, dtype=np.float32)[..., None],
            *_rates(members, numbers),
        ]
        end = min(first + length, stops[-1])
        for stop in [*(stop for stop in stops if done < stop < end), end]:
            device.repeat(step, *(feed[done - first : stop - first] for feed in feeds))
            report((stop - done) / stops[-1])
            done = stop
            if stop in stops:
                yield from _snapshots(step, members, stop)
        if saved and done < stops[-1] and (began := time.monotonic()) > due:
            checkpoint.save(saved, _arrays(step), device, done)
            ended = time.monotonic()
            due = ended + max(CHECKPOINT_SECONDS, _WORK_PER_SAVE * (ended - began))
    if saved:
        saved.unlink(missing_ok=True)


def _sampler(member: Member, data: Data) -> PoissonSampler | ShuffleSampler:
    if member.optimizer.private:
        return PoissonSampler(member.rows, data.persons, member.schedule, member.randomness)
    return ShuffleSampler(member.rows, member.optimizer.batch_size, member.randomness)


def _rates(members: Sequence[Member], numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each step's learning rates and Adam's corrections, as (steps, runs, 1)."""
    lr, steps, falls = np.array(
        [(m.optimizer.lr, m.schedule.steps, m.optimizer.schedule == "linear") for m in members]
    ).T
    numbers = numbers[:, None]
    rates = lr * (1 - falls * numbers / steps) * (numbers < steps)
    if members[0].optimizer.update == "adam":
        rates /= 1 - BETA1 ** (numbers + 1)
    corrections = np.broadcast_to(np.sqrt(1 - BETA2 ** (numbers + 1)), rates.shape)
    with np.errstate(over="ignore"):
        return rates.astype(np.float32)[..., None], corrections.astype(np.float32, order="C")[..., None]


def _snapshots(step: Step, members: Sequence[Member], done: int) -> Iterator[Snapshot]:
    for index, member in enumerate(members):
        if done in member.stops:
            weights, state = (
                {name: step.device.get(array[index]) for name, array in arrays.items()}
                for arrays in (step.learner.weights, step.objective_state)
            )
            yield Snapshot(index, done, weights, state)


def _arrays(step: Step) -> list[Array]:
    moments = [moments for moments in step.moments if moments is not None]
    return [*step.learner.weights.values(), *moments, *step.rule_state.values(), *step.objective_state.values()]
