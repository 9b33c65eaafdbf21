"""The same command without privacy, trained only to show beside a private setting."""

import pandas as pd
from threadpoolctl import threadpool_limits

from dpfair.runs.execute import execute
from dpfair.runs.plan import plan
from dpfair.runs.run import Run
from dpfair.sweep.compose import Composed, compose_runs

_CHEAP_SECONDS = 1.0


def is_one_private_setting(composed: Composed) -> bool:
    return composed.runs[0].optimizer.private and _is_one_setting(composed.runs)


def twin_groups(composed: Composed) -> pd.DataFrame | None:
    """The rows that groups.csv would have with optimizer=sgd. None if they are dear or impossible."""
    try:
        twins = compose_runs(_choosing(composed, "sgd"), composed.config_dirs).runs
        if not _is_one_setting(twins) or len(twins) * plan(twins[0]).seconds > _CHEAP_SECONDS:
            return None
        with threadpool_limits(1):
            rows = [row for outcome in execute(twins) for row in outcome.groups]
    except Exception:  # the command's own runs are done, and the comparison command will name the cause
        return None
    return pd.DataFrame(rows) if rows else None


def comparison_command(composed: Composed) -> str:
    return composed.command(True, _choosing(composed, f"sgd,{composed.runs[0].optimizer.name}"))


def _choosing(composed: Composed, optimizers: str) -> list[str]:
    others = [override for override in composed.overrides if override.lstrip("+").partition("=")[0] != "optimizer"]
    return [*others, f"optimizer={optimizers}"]


def _is_one_setting(runs: list[Run]) -> bool:
    first = runs[0]
    return all(run.model_copy(update={"seed": first.seed, "fold": first.fold}) == first for run in runs)
