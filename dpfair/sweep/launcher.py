"""What the `hydra/...` and `hydra....` overrides ask for."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import ConfigDict, Field

from dpfair.config import Config, Count
from dpfair.errors import UserError
from dpfair.sweep.build import build
from dpfair.sweep.catalog import Catalog, did_you_mean
from dpfair.sweep.overrides import Assignment, parse_axis, plain

_LOCAL = ("basic", "joblib", "local", "submitit_local")
_SPELLINGS = {
    "hydra.run.dir": "out",
    "hydra.sweep.dir": "out",
    "hydra.launcher.n_jobs": "workers",
    "hydra.sweeper.samples": "samples",
    "hydra.sweeper.seed": "search_seed",
}


class Slurm(Config):
    """The keys under `hydra.launcher`. Those not named here are hydra-submitit-launcher's, and go to it as they are."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    max_jobs: Count
    """The most jobs in the array."""
    job_minutes: float = Field(gt=0)
    """The estimated work to give each job, while `max_jobs` allows."""
    wait: bool
    """Follow the jobs and print the summary. `false` gives the prompt back after submitting."""
    aggregate_partition: str | None
    """The partition of the aggregation job, which asks for no GPU. `null` is the array's."""
    timeout_min: Count
    """A job's time limit. A job that reaches it is requeued, and goes on where it stopped."""
    partition: str | None
    """Where the jobs run. `null` is the cluster's default."""
    account: str | None
    """The account to charge."""
    cpus_per_task: Count | None
    """A job's cores. With `device=cpu` it runs a worker on each."""
    gpus_per_node: int | None = Field(ge=0)
    """A job's GPUs. It runs a worker on each. `device=cpu` asks for none."""
    mem_gb: Count | None
    """A job's memory."""
    setup: tuple[str, ...] | None
    """Shell lines that each job runs first, such as `module load cuda`."""
    array_parallelism: Count
    """The most jobs that run at once."""
    signal_delay_s: Count
    """How many seconds before its time limit a job requeues itself; at most a quarter of the limit."""
    max_num_timeout: int = Field(ge=0)
    """How often one job may be requeued at its time limit."""


@dataclass(frozen=True)
class HydraOverrides:
    others: dict[str, Assignment]
    slurm: Slurm | None
    multirun: bool
    notices: list[str]


def is_for_hydra(key: str) -> bool:
    return key.startswith(("hydra.", "hydra/"))


def read_hydra_overrides(given: dict[str, Assignment], catalog: Catalog) -> HydraOverrides:
    hydra = {key: item for key, item in given.items() if is_for_hydra(key)}
    others = {key: item for key, item in given.items() if key not in hydra}
    for spelling, key in _SPELLINGS.items():
        item = hydra.pop(spelling, None)
        if item and item.text != "-1":  # joblib's way to ask for every core, which is the default
            others.setdefault(key, replace(item, key=key))
    mode = hydra.pop("hydra.mode", None)
    choice = hydra.pop("hydra/launcher", None)
    slurm = None
    if choice and choice.text not in _LOCAL:
        settings = [hydra.pop(key) for key in list(hydra) if key.startswith("hydra.launcher.")]
        slurm = _slurm(catalog, "slurm" if choice.text == "submitit_slurm" else choice.text, settings)
    elif not choice and (stray := [key for key in hydra if key.startswith("hydra.launcher.")]):
        raise UserError(f"{stray[0]} needs a launcher. Add hydra/launcher=slurm.")
    if "hydra.searchpath" in hydra:
        raise UserError("hydra.searchpath is not read. Give the folder with --config-dir.")
    if sweeper := [key for key in hydra if key.startswith(("hydra/sweeper", "hydra.sweeper."))]:
        raise UserError(f"{sweeper[0]} cannot be set. Write the axes as KEY=A,B, or add samples=N for a random search.")
    notices = [f"{key} is ignored: it changes nothing in dpfair." for key in hydra]
    return HydraOverrides(others, slurm, mode is not None and mode.text.upper() == "MULTIRUN", notices)


def _slurm(catalog: Catalog, name: str, settings: list[Assignment]) -> Slurm:
    values = catalog.option("hydra/launcher", "slurm") | catalog.option("hydra/launcher", name)
    known = list(catalog.option("hydra/launcher", "slurm"))
    for item in settings:
        key, _, inner = item.key.removeprefix("hydra.launcher.").partition(".")
        axis = parse_axis(item.key, item.text)
        # SLURM's own lists, such as two partitions, have commas too.
        value: Any = axis[0] if isinstance(axis, list) and len(axis) == 1 else item.text
        values[key] = {**(values.get(key) or {}), inner: plain(value)} if inner else value
    for key in values:
        if key not in known:
            raise UserError(
                f"There is no key hydra.launcher.{key}.{did_you_mean(key, known)} Give any other sbatch option as "
                "+hydra.launcher.additional_parameters.NAME=VALUE."
            )
    return build(Slurm, {key: value for key, value in values.items() if key != "_target_"}, "hydra.launcher.")
