"""Time whole commands, as users run them."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parent
REPEATS = 3

Table = list[dict[str, str]]


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak: float  # bytes
    output: str

    @property
    def cells(self) -> dict[str, str]:
        return {"Seconds": f"{self.seconds:.2f}", "Peak memory": f"{self.peak / 1e9:.2f} GB"}


def python(*arguments: object, cores: int | None = None, keep_output: bool = True) -> Measured:
    """Run Python in an empty folder, on so many cores if the system can pin them. Memory counts its children too."""
    pinned = cores and hasattr(os, "sched_setaffinity")
    pin = (lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])) if pinned else None
    peak, ended = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not ended.wait(0.1):
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(own.memory_info().rss for own in (process, *process.children(recursive=True))))

    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": os.pathsep.join([str(HERE), str(HERE.parent)])},
            stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=pin,
        )
        threading.Thread(target=watch, daemon=True).start()
        output, errors = process.communicate()
        seconds = time.perf_counter() - started
        ended.set()
    if process.returncode:
        sys.exit(f"python {' '.join(map(str, arguments))} failed:\n{errors}")
    return Measured(seconds, peak, output)


def train(overrides: str, *more: object, cores: int | None = None) -> Measured:
    return python("-m", "dpfair.train", "-m", "--config-dir", HERE / "conf", *overrides.split(), *more, cores=cores)


def side_by_side(commands: Sequence[Callable[[], Measured]], repeats: int = REPEATS) -> list[Measured]:
    """Take turns, so that all meet the same machine, and keep each one's best time."""
    rounds = [[command() for command in commands] for _ in range(repeats)]
    return [min(own, key=lambda measured: measured.seconds) for own in zip(*rounds, strict=True)]
