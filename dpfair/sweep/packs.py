"""Group runs into packs: those that train well together stay together, and no pack holds up the rest."""

import heapq
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dpfair.runs.plan import Plan
from dpfair.runs.run import Run

_PACK_SECONDS = 5.0  # cheap stacks are joined up to this, to spare messages
_PACKS_PER_WORKER = 6
_MOST_JOINED = 500


class Planned(NamedTuple):
    key: str
    plan: Plan


@dataclass(frozen=True)
class Task:
    """What a worker needs of a planned run."""

    key: str
    run: Run
    seconds: float  # its share of the estimated cost
    notices: tuple[str, ...]


Pack = list[Task]


@dataclass(frozen=True)
class _Training:
    """The runs that come from one training."""

    tasks: Pack
    seconds: float
    plan: Plan


def cost(pack: Sequence[Task]) -> float:
    return sum(task.seconds for task in pack)


def make_packs(planned: Sequence[Planned], device: str, workers: int, pack_bytes: float = math.inf) -> list[Pack]:
    """The dearest packs come first, so that workers finish together."""
    stacks = _stacks(planned)
    total = sum(training.seconds for trainings in stacks for training in trainings)
    small = min(_PACK_SECONDS, total / (workers * _PACKS_PER_WORKER))
    # A GPU gains too much from a large stack to cut it any finer than its share.
    largest = total / workers / (_PACKS_PER_WORKER if device == "cpu" and workers > 1 else 1)
    packs: list[Pack] = []
    last_cost = math.inf
    for trainings in stacks:
        for pack in _cut(trainings, device, largest, pack_bytes):
            seconds = cost(pack)
            if last_cost + seconds <= small and len(packs[-1]) < _MOST_JOINED:
                packs[-1] += pack
                last_cost += seconds
            else:
                packs.append(pack)
                last_cost = seconds
    return sorted(packs, key=cost, reverse=True)


def share_out(packs: Sequence[Pack], count: int) -> list[list[Pack]]:
    """Deal packs, dearest first, to whichever of `count` hands holds the least."""
    hands: list[list[Pack]] = [[] for _ in range(min(count, len(packs)))]
    loads = [(0.0, 0, index) for index in range(len(hands))]
    for pack in packs:
        load, held, index = loads[0]
        hands[index].append(pack)
        heapq.heapreplace(loads, (load + cost(pack), held + 1, index))
    return hands


def _stacks(planned: Sequence[Planned]) -> list[list[_Training]]:
    grouped: dict[Hashable, list[Planned]] = {}
    for item in planned:
        grouped.setdefault(item.plan.training, []).append(item)
    stacks: dict[Hashable, list[_Training]] = {}
    for items in grouped.values():
        longest = max((item.plan for item in items), key=lambda plan: plan.seconds)
        share = longest.seconds / len(items)
        tasks = [Task(key, plan.run, share, plan.notices) for key, plan in items]
        stacks.setdefault(longest.stack, []).append(_Training(tasks, longest.seconds, longest))
    return list(stacks.values())


def _cut(trainings: list[_Training], device: str, most_seconds: float, pack_bytes: float) -> Iterator[Pack]:
    """Equal pieces of one stack, each within the stack's best size, the memory and `most_seconds`."""
    trainings = sorted(trainings, key=lambda training: training.seconds, reverse=True)
    fit = pack_bytes / max(1, *(training.plan.memory for training in trainings))
    size = max(1, int(min(trainings[0].plan.stack_size(device), fit)))
    shares = sum(training.seconds for training in trainings) / most_seconds
    pieces = min(len(trainings), max(math.ceil(len(trainings) / size), math.ceil(shares - 1e-9)))
    for piece in range(pieces):
        own = trainings[piece * len(trainings) // pieces : (piece + 1) * len(trainings) // pieces]
        yield [task for training in own for task in training.tasks]
