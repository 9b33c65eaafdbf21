"""Send packs to SLURM as a job array, and an aggregation job after it."""

import contextlib
import math
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from hydra_plugins.hydra_submitit_launcher.submitit_launcher import SlurmLauncher
from submitit.core.utils import FailedJobError

from dpfair.errors import UserError
from dpfair.sweep import machine
from dpfair.sweep.launcher import Slurm
from dpfair.sweep.options import GROUPS
from dpfair.sweep.packs import Pack, cost, make_packs, share_out
from dpfair.sweep.pool import train_in_workers
from dpfair.sweep.progress import Progress, count, duration, say
from dpfair.sweep.sources import make_importable
from dpfair.sweep.store import FAILED, Store
from dpfair.sweep.study import Study, of_command
from dpfair.sweep.summary import show_study
from dpfair.sweep.sweep import Sweep, finish, show_dry_run

_GPU_KEYS = ("gpus_per_node", "gpus_per_task", "cpus_per_gpu", "mem_per_gpu", "gres")
_OUR_KEYS = {"max_jobs", "job_minutes", "wait", "aggregate_partition"}
_POLL_SECONDS = (1.0, 20.0)  # at first, and at most


class Launcher(SlurmLauncher):
    """hydra-submitit-launcher's settings and requeueing, without its wait for each job or its composing on the node."""

    def __call__(self, work: Callable[[], None]) -> None:
        work()

    def submit(self, works: list[Callable[[], None]]) -> str:
        """Submit one array, and give its id."""
        shared = set(BaseQueueConf.__dataclass_fields__)
        params = {key if key in shared else f"slurm_{key}": value for key, value in self.params.items()}
        executor = submitit.AutoExecutor(
            params.pop("submitit_folder"), cluster="slurm", slurm_max_num_timeout=params.pop("slurm_max_num_timeout")
        )
        executor.update_parameters(**params)
        try:
            with _outside_this_job():
                return str(executor.map_array(self, works)[0].job_id).partition("_")[0]
        except FailedJobError as error:
            raise UserError(
                f"SLURM refused the job: {str(error).strip()}\nCheck hydra.launcher.partition, account, gpus_per_node, "
                "mem_gb and max_jobs. On a cluster without GPUs, add device=cpu."
            ) from None


@contextlib.contextmanager
def _outside_this_job() -> Iterator[None]:
    """A job that is submitted from inside another inherits its variables, and srun refuses those that conflict."""
    settings = {name: value for name, value in os.environ.items() if name.startswith(("SLURM_CONF", "SBATCH_"))}
    with submitit.helpers.clean_env() if "SLURM_JOB_ID" in os.environ else contextlib.nullcontext():
        os.environ.update(settings)
        yield


@dataclass(frozen=True)
class Train:
    """One job of the array. A requeued job calls it again, and it then skips what is stored."""

    folder: Path
    import_paths: list[str]
    packs: bytes  # pickled apart, since the user's classes can be found only after `import_paths` is set
    device: str
    workers: int | None
    largest_run: int

    def __call__(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it precedes a pre-emption: the workers go on until SIGKILL
        make_importable(self.import_paths)
        store = Store(self.folder)
        finished = store.finished()
        unfinished = ([task for task in pack if task.key not in finished] for pack in pickle.loads(self.packs))
        packs = [pack for pack in unfinished if pack]
        found = machine.resources(self.device, self.workers, self.largest_run)
        say(f"{count(sum(map(len, packs)), 'run')} to train on {', '.join(found.devices)}.")
        with (
            tempfile.TemporaryDirectory() as kernels,
            Progress(sum(map(len, packs)), sum(map(cost, packs))) as progress,
        ):
            # numba's cache has no lock, so nodes with different processors could swap their machine code in it.
            os.environ.setdefault("NUMBA_CACHE_DIR", kernels)
            train_in_workers(packs, found.devices, store, progress)
        if progress.failed:
            raise SystemExit(f"{count(progress.failed, 'run')} failed: see {self.folder / 'failures'}.")


@dataclass(frozen=True)
class Aggregate:
    folder: Path
    manifest: str
    report: bool

    def __call__(self) -> None:
        store = Store(self.folder)
        study = finish(store, next(store.read_manifests(self.manifest)), self.report)
        show_study(study)
        if len(study.missing):
            raise SystemExit(1)


def submit(sweep: Sweep, settings: Slurm) -> Study | None:
    options = sweep.composed.options
    _refuse_unreachable(sweep)
    params = _parameters(settings, options.device, sweep.store)
    gpus = any(params[key] for key in _GPU_KEYS if key != "gres") or "gpu" in (params["gres"] or "")
    # A job that was given a GPU must not fall back to its CPU unnoticed.
    device = "cuda" if gpus and options.device == "auto" else options.device
    hands, wall = _deal(sweep, settings, "cuda" if gpus else "cpu")
    packs = sorted((pack for hand in hands for pack in hand), key=cost, reverse=True)
    sweep.announce(packs, f"in {count(len(hands), 'SLURM job')}; estimated time {duration(wall)} each")
    if options.dry_run:
        show_dry_run(sweep, packs)
        return None
    if not all(map(shutil.which, ("sbatch", "srun", "squeue"))):
        raise UserError(
            "hydra/launcher=slurm needs SLURM's sbatch, srun and squeue. Run it on the cluster, or omit it."
        )
    sweep.store.save_manifest(sweep.manifest)
    folder, largest = sweep.store.folder.absolute(), max(item.plan.memory for item in sweep.todo)
    paths, earlier = [str(Path(path).absolute()) for path in sys.path], set(sweep.store.runs.glob("*.gz"))
    array = Launcher(**params).submit(
        [Train(folder, paths, pickle.dumps(hand), device, options.workers, largest) for hand in hands]
    )
    say(f"Submitted job array {array}. Its logs are in {Path(params['submitit_folder']).parent}.")
    after = params["additional_parameters"] | {"dependency": f"afterany:{array}"}
    light = _without_gpus(params) | {"name": f"{params['name']}-aggregate", "additional_parameters": after}
    light["partition"] = settings.aggregate_partition or settings.partition
    started = time.time()
    try:
        last = Launcher(**light).submit([Aggregate(folder, sweep.manifest.name, sweep.wants_report)])
    except UserError as error:
        raise UserError(
            f"The array is queued, but not its aggregation job. {error}\n"
            "When the array has ended, repeat the command to write the tables. If the partition takes only jobs "
            "with a GPU, set hydra.launcher.aggregate_partition from now on."
        ) from None
    say(f"Submitted aggregation job {last}, which writes {sweep.store.folder / 'results.csv'} when the array ends.")
    if not settings.wait:
        say(f"Follow them with: squeue -j {array},{last}")
        return None
    try:
        _wait(sweep, packs, last, earlier)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"Stopped waiting. The jobs go on; to end them: scancel {array} {last}") from None
    results = sweep.store.folder / "results.csv"
    if results.exists() and results.stat().st_mtime >= started:
        return of_command(sweep.store, sweep.manifest)
    say(f"The aggregation job wrote nothing (see the logs of job {last}), so that is done here.")
    return finish(sweep.store, sweep.manifest, sweep.wants_report)


def _refuse_unreachable(sweep: Sweep) -> None:
    for group, item in ((group, item) for item in sweep.todo for group in GROUPS):
        if type(choice := getattr(item.plan.run, group)).__module__ == "__main__":
            raise UserError(
                f"The class of {group}={choice.name} is defined in a script or notebook, where a node cannot import "
                "it. Move it to a .py file of its own."
            )
    if "%" in str(sweep.store.folder.absolute()):
        raise UserError(f"SLURM would read the % in {sweep.store.folder.absolute()} as a pattern. Choose another out=.")


def _parameters(settings: Slurm, device: str, store: Store) -> dict[str, Any]:
    params = settings.model_dump(exclude=_OUR_KEYS)
    if (params["nodes"], params["tasks_per_node"]) != (1, 1):
        raise UserError("A job is one task on one node. For more nodes, raise hydra.launcher.array_parallelism.")
    # SLURM may send the signal up to a minute early, and a short job must not be told to stop as it starts.
    params["signal_delay_s"] = min(settings.signal_delay_s, 15 * settings.timeout_min)
    params["submitit_folder"] = params["submitit_folder"] or str(store.folder.absolute() / "slurm" / "%j")
    params["gpus_per_node"] = params["gpus_per_node"] or None
    if params["mem_per_cpu"] or (params["mem_per_gpu"] and device != "cpu"):  # sbatch takes one way to ask
        params["mem_gb"] = None
    if params["gpus_per_task"] or "gpu" in (params["gres"] or ""):
        params["gpus_per_node"] = None
    if params["cpus_per_gpu"] and device != "cpu":
        params["cpus_per_task"] = None
    params["setup"] = list(settings.setup or ())
    if params["cpus_per_task"]:  # from SLURM 22.05 to 23.02, srun does not inherit it from sbatch
        params["setup"].append('export SRUN_CPUS_PER_TASK="$SLURM_CPUS_PER_TASK"')
    # A site with JobRequeue=0 would otherwise refuse to requeue.
    params["additional_parameters"] = {"requeue": True} | params["additional_parameters"]
    return _without_gpus(params) if device == "cpu" else params


def _without_gpus(params: dict[str, Any]) -> dict[str, Any]:
    extra = {key: value for key, value in params["additional_parameters"].items() if "gpu" not in key}
    if "gpu" in str(extra.get("gres")):
        del extra["gres"]
    return params | dict.fromkeys(_GPU_KEYS) | {"additional_parameters": extra}


def _deal(sweep: Sweep, settings: Slurm, device: str) -> tuple[list[list[Pack]], float]:
    """The packs of each job, and the longest job's estimated time."""
    slots = (settings.cpus_per_task if device == "cpu" else settings.gpus_per_node) or 1
    workers = sweep.composed.options.workers or slots
    rate = min(workers, slots) * machine.speed(device)
    seconds = sum(map(cost, make_packs(sweep.todo, device, 1)))
    jobs = min(settings.max_jobs, max(2, math.ceil(seconds / rate / (60 * settings.job_minutes))))
    hands = share_out(make_packs(sweep.todo, device, jobs * workers), jobs)
    return hands, max(sum(map(cost, hand)) for hand in hands) / rate


def _wait(sweep: Sweep, packs: list[Pack], job: str, seen: set[Path]) -> None:
    """Show progress from the store until `job` has left the queue. SLURM's state says nothing about success."""
    waiting = {task.key: task.seconds for pack in packs for task in pack}
    pause = _POLL_SECONDS[0]
    with Progress(len(waiting), sum(waiting.values())) as progress:
        while _is_queued(job):
            time.sleep(pause)
            pause = min(pause * 1.1, _POLL_SECONDS[1])
            for record in sweep.store.records(skip=seen):
                if record.key in waiting:
                    progress.seconds += waiting.pop(record.key)
                    progress.runs += 1
                    progress.failed += record.status == FAILED
            progress.show()


def _is_queued(job: str) -> bool:
    answer = subprocess.run(["squeue", "--noheader", "--jobs", job, "--format=%i"], capture_output=True, text=True)
    if answer.returncode:  # a controller that does not answer has not said that the job is over
        return "Invalid job id" not in answer.stderr
    return bool(answer.stdout.strip())
