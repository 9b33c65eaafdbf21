"""Training one pack, and the process that does so over and over."""

import contextlib
import json
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from dpfair.errors import UserError
from dpfair.runs.execute import execute
from dpfair.sweep.manifest import describe
from dpfair.sweep.packs import Pack
from dpfair.sweep.store import Record

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_PROGRESS_SECONDS = 0.2


class Ended(NamedTuple):
    """A pack is over. With an error, the runs that gave no record are unfinished."""

    error: str = ""
    traceback: str = ""


Message = float | Record | Ended  # a float is progress, in estimated seconds


def train_pack(pack: Pack, device: str, checkpoints: Path, send: Callable[[Message], None]) -> None:
    tasks = {id(task.run): task for task in pack}
    runs = [task.run for task in pack]
    unsent, last = 0.0, time.monotonic()

    def progress(seconds: float) -> None:
        nonlocal unsent, last
        unsent += seconds
        if time.monotonic() - last > _PROGRESS_SECONDS:
            send(float(unsent))
            unsent, last = 0.0, time.monotonic()

    try:
        if describe(runs).keys != [task.key for task in pack]:
            raise UserError("The data or the code changed after the sweep was planned. Repeat the command.")
        for outcome in execute(runs, device, checkpoints, progress, lambda run: tasks[id(run)].key):
            task = tasks[id(outcome.run)]
            notices = list(dict.fromkeys([*task.notices, *outcome.notices]))
            body = json.dumps({"rows": outcome.rows, "groups": outcome.groups, "notices": notices})
            send(Record(task.key, outcome.status, body))
    except Exception as error:
        name = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
        send(Ended(f"{name}{error}".strip(": ") or repr(error), traceback.format_exc()))
    else:
        send(Ended())


def serve(connection: Connection, device: str, checkpoints: Path) -> None:
    """Train the packs that arrive, on one thread, until the parent ends this process or itself."""
    threading.Thread(target=_die_with_parent, daemon=True).start()
    # The parent decides what Ctrl-C and SLURM's warning of a time limit mean.
    for name in ("SIGINT", "SIGUSR1", "SIGUSR2"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    if callable(signal.getsignal(signal.SIGTERM)):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))  # for libraries that load later
    threadpool_limits(1)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            train_pack(connection.recv(), device, checkpoints, connection.send)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
