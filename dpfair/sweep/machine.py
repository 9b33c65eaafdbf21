"""The cores, memory and GPUs that this process may use."""

import contextlib
import math
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

from dpfair.errors import UserError

CGROUP = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
_NVIDIA_DEVICES = (Path("/dev/nvidiactl"), Path("/dev/dxg"))  # the second is how WSL shows a GPU
_WORKER_BYTES = {"cpu": 250 * 2**20, "cuda": 1500 * 2**20}  # a worker before it holds any run


@dataclass(frozen=True)
class Resources:
    devices: list[str]  # one for each worker
    pack_bytes: float  # what one worker's pack may hold

    @property
    def on_gpu(self) -> bool:
        return self.devices[0] != "cpu"


def resources(device: str, workers: int | None, largest_run: int) -> Resources:
    """One worker per core, or per GPU, and no more than memory holds. Workers take the GPUs in turn."""
    devices = find_devices(device)
    on_gpu = devices != ["cpu"]
    overhead = _WORKER_BYTES["cuda" if on_gpu else "cpu"]
    memory = 0.8 * free_memory()
    if workers is None:
        workers = max(1, min(len(devices) if on_gpu else cores(), int(memory // (overhead + largest_run))))
    # The engine splits a stack that does not fit its GPU, whose memory is not the one measured here.
    pack_bytes = math.inf if on_gpu else max(memory / workers - overhead, 1)
    return Resources([devices[index % len(devices)] for index in range(workers)], pack_bytes)


def speed(device: str) -> float:
    """Roughly how many cores a device is worth. It serves only to estimate times and to size SLURM jobs."""
    return 1.0 if device == "cpu" else 50.0


def find_devices(device: str) -> list[str]:
    count = 0 if device == "cpu" else gpu_count()
    if device in ("cpu", "auto") and not count:
        return ["cpu"]
    index = device.partition(":")[2]
    if int(index or 0) >= count:
        raise UserError(
            f"device={device}, but torch finds {count or 'no'} CUDA GPU{'s' * (count > 1)} here. "
            "Use device=auto or device=cpu, or check the driver and that torch was built for CUDA."
        )
    return [f"cuda:{int(index)}"] if index else [f"cuda:{number}" for number in range(count)]


def gpu_count() -> int:
    """Importing torch takes seconds, so it is asked only where an NVIDIA driver shows."""
    if sys.platform == "darwin" or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return 0
    if sys.platform == "linux" and not any(path.exists() for path in _NVIDIA_DEVICES):
        return 0
    import torch

    return torch.cuda.device_count()


def cores() -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroups("cpu"):
        quota = _numbers(folder / "cpu.max") or _numbers(folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us")
        if quota and quota[0] > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
    if os.environ.get("SLURM_CPUS_ON_NODE", "").isdigit():  # not every site pins a job to its cores
        limits.append(int(os.environ["SLURM_CPUS_ON_NODE"]))
    return max(min(limits), 1)


def free_memory() -> int:
    free = [psutil.virtual_memory().available]
    for folder in _cgroups("memory"):
        # The group's own usage counts the page cache, which gives way, so only this process is taken off.
        if limit := _numbers(folder / "memory.max") or _numbers(folder / "memory.limit_in_bytes"):
            free.append(limit[0] - psutil.Process().memory_info().rss)
    return min(free)


def _cgroups(controller: str) -> list[Path]:
    """This process's control groups and their parents, in either version of the hierarchy."""
    folders = []
    with contextlib.suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(name.lstrip("/"))
                folders += [CGROUP / (controller if controllers else "") / part for part in (own, *own.parents)]
    return folders


def _numbers(*paths: Path) -> list[int]:
    try:
        return [int(word) for path in paths for word in path.read_text().split()]
    except (OSError, ValueError):  # absent, or "max"
        return []
