"""Compile the CPU kernels once, before the workers are forked from this process."""

import contextlib
from collections.abc import Sequence

from threadpoolctl import threadpool_limits

from dpfair.engine.device import open_device
from dpfair.engine.trainer import train
from dpfair.runs.plan import plan
from dpfair.runs.recipe import learner_for
from dpfair.sweep.packs import Pack

_MOST_BYTES = 2**28  # a larger run might exhaust the memory, which must cost a worker and not the sweep


def warm_up(packs: Sequence[Pack]) -> None:
    """Take one step of each kind of run. Otherwise every worker compiles, or loads, a copy of its own."""
    runs = (task.run for pack in packs for task in pack)
    kinds = {(run.model.name, run.optimizer.name, run.optimizer.update, run.fairness.name): run for run in runs}
    device = open_device("cpu")
    with threadpool_limits(1):
        for run in kinds.values():
            with contextlib.suppress(Exception):  # the worker will meet it again, and report it
                planned = plan(run)
                recipe = planned.recipe
                if recipe.architecture.network and planned.memory < _MOST_BYTES:
                    member, _ = recipe.member(early_stops=(1,))
                    next(train(device, recipe.data, learner_for(device, [recipe]), [member]))
