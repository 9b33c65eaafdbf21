"""GPUs and control groups are stand-ins here: these tests check how they are shared out."""

import random
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from dpfair.errors import UserError
from dpfair.sweep import machine
from dpfair.sweep.packs import Planned, cost, make_packs, share_out

GB = 2**30


@pytest.fixture
def host(monkeypatch):
    def make(cores=8, gpus=0, memory=64 * GB):
        monkeypatch.setattr(machine, "cores", lambda: cores)
        monkeypatch.setattr(machine, "gpu_count", lambda: gpus)
        monkeypatch.setattr(machine, "free_memory", lambda: memory)

    return make


@pytest.mark.parametrize(
    ("gpus", "device", "workers", "expected"),
    [
        (0, "auto", None, ["cpu"] * 8),
        (2, "cpu", 3, ["cpu"] * 3),
        (2, "auto", None, ["cuda:0", "cuda:1"]),
        (2, "cuda", 4, ["cuda:0", "cuda:1", "cuda:0", "cuda:1"]),
        (2, "cuda:1", None, ["cuda:1"]),
    ],
)
def test_workers_take_devices_in_turn(host, gpus, device, workers, expected):
    host(gpus=gpus)
    assert machine.resources(device, workers, 0).devices == expected


@pytest.mark.parametrize(("gpus", "device"), [(0, "cuda"), (2, "cuda:2")])
def test_a_gpu_that_is_not_there(host, gpus, device):
    host(gpus=gpus)
    with pytest.raises(UserError, match="device=cpu"):
        machine.resources(device, None, 0)


def test_memory_limits_the_workers(host):
    host(cores=64, memory=8 * GB)
    found = machine.resources("auto", None, 2 * GB)
    assert len(found.devices) == 2 and 2 * GB <= found.pack_bytes < 4 * GB


def test_torch_is_asked_only_where_a_driver_shows(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=SimpleNamespace(device_count=lambda: 3)))
    monkeypatch.setattr(machine, "_NVIDIA_DEVICES", [tmp_path / "nvidiactl"])
    assert machine.gpu_count() == 0
    (tmp_path / "nvidiactl").touch()
    assert machine.gpu_count() == 3


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000", "a/memory.max": str(3 * GB)}),
        (
            "3:cpu,cpuacct:/a\n2:memory:/a",
            {
                "cpu/a/cpu.cfs_quota_us": "300000",
                "cpu/a/cpu.cfs_period_us": "100000",
                "memory/a/memory.limit_in_bytes": str(3 * GB),
            },
        ),
    ],
)
def test_control_groups_limit_cores_and_memory(monkeypatch, tmp_path, membership, files):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.delenv("SLURM_CPUS_ON_NODE", raising=False)
    monkeypatch.setattr(machine.psutil, "virtual_memory", lambda: SimpleNamespace(available=99 * GB))
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert machine.cores() == 3 and machine.free_memory() < 3 * GB
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(2))
    assert machine.cores() == 2


@dataclass
class Plan:
    stack: int
    training: int
    seconds: float
    size: int
    memory: int = 1
    notices = ()

    @property
    def run(self):
        return self

    def stack_size(self, device):
        return self.size


@pytest.mark.parametrize("seed", range(10))
def test_packs_hold_each_run_once_keep_trainings_whole_and_balance(seed):
    generator = random.Random(seed)
    workers = generator.choice([1, 2, 4])
    plans = []
    for stack in range(generator.randint(1, 6)):
        size, seconds = generator.choice([1, 8, 64]), generator.uniform(0.01, 20)
        for training in range(1000 * stack, 1000 * stack + generator.randint(64, 200)):
            plans += [
                Plan(stack, training, seconds / (1 + shorter), size) for shorter in range(generator.randint(1, 3))
            ]
    packs = make_packs([Planned(str(index), plan) for index, plan in enumerate(plans)], "cpu", workers)
    assert sorted(int(task.key) for pack in packs for task in pack) == list(range(len(plans)))
    longest = {plan.training: plan.seconds for plan in reversed(plans)}
    assert sum(len({task.run.training for task in pack}) for pack in packs) == len(longest)
    assert sum(map(cost, packs)) == pytest.approx(sum(longest.values()))
    loads = [sum(map(cost, hand)) for hand in share_out(packs, workers)]
    assert max(loads) <= 1.15 * sum(loads) / workers


def test_a_stack_is_cut_to_fit_memory():
    planned = [Planned(str(index), Plan(0, index, 10, 64, memory=GB)) for index in range(12)]
    assert [len(pack) for pack in make_packs(planned, "cpu", 1, 4.5 * GB)] == [4, 4, 4]
