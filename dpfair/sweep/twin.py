"""The same setting without privacy, trained only to show beside a private one."""

import pandas as pd
from threadpoolctl import threadpool_limits

from dpfair.engine.optimizer import Optimizer
from dpfair.errors import UserError
from dpfair.runs.execute import execute
from dpfair.runs.plan import plan
from dpfair.runs.run import Run
from dpfair.sweep.compose import Composed

_CHEAP_SECONDS = 1.0


def is_one_private_setting(composed: Composed) -> bool:
    first = composed.runs[0]
    alike = all(run.model_copy(update={"seed": first.seed, "fold": first.fold}) == first for run in composed.runs)
    return first.optimizer.private and alike


def twin_groups(runs: list[Run]) -> pd.DataFrame | None:
    """The rows that groups.csv would have for these runs with optimizer=sgd. None if they are dear or impossible."""
    shared = {field: getattr(runs[0].optimizer, field) for field in Optimizer.model_fields}
    optimizer = Optimizer(**shared | {"name": "sgd"})
    twins = [run.model_copy(update={"optimizer": optimizer, "privacy": None}) for run in runs]
    try:
        if len(twins) * plan(twins[0]).seconds > _CHEAP_SECONDS:
            return None
        with threadpool_limits(1):
            rows = [row for outcome in execute(twins) for row in outcome.groups]
    except UserError:
        return None
    return pd.DataFrame(rows) if rows else None


def comparison_command(composed: Composed) -> str:
    overrides = [override for override in composed.overrides if override.lstrip("+").partition("=")[0] != "optimizer"]
    return composed.command(True, [*overrides, f"optimizer=sgd,{composed.runs[0].optimizer.name}"])
