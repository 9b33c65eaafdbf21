"""Feed packs to workers and save what comes back. A failure is narrowed down to the run that causes it."""

import contextlib
import json
import multiprocessing
import signal
import sys
import types
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from multiprocessing.connection import wait

from threadpoolctl import threadpool_limits

from dpfair.sweep.machine import gpu_count
from dpfair.sweep.packs import Pack, Task, cost
from dpfair.sweep.progress import Progress
from dpfair.sweep.store import FAILED, Record, Store, Writer
from dpfair.sweep.warm import warm_up
from dpfair.sweep.worker import Ended, Message, serve, train_pack

FORKS = sys.platform == "linux"
_POLL_SECONDS = 0.2
_THREADS_PAY_SECONDS = 10.0  # on less work than this, more BLAS threads only wait for each other


class _Books:
    """What is queued, and what becomes of each message."""

    def __init__(self, packs: Sequence[Pack], store: Store, progress: Progress) -> None:
        self.queue = deque(packs)
        self.writer = Writer(store)
        self.progress = progress

    def tick(self) -> None:
        self.writer.flush_if_due()
        self.progress.show()


class _Assignment:
    """One pack in the hands of a worker."""

    def __init__(self, books: _Books) -> None:
        self.books = books
        self.pack = books.queue.popleft()
        self.unfinished = {task.key: task for task in self.pack}
        self.seconds = cost(self.pack)
        self.credited = 0.0

    def take(self, message: Message) -> None:
        if isinstance(message, Record):
            del self.unfinished[message.key]
            self.books.writer.add(message)
            self.books.progress.runs += 1
        elif isinstance(message, Ended):
            left = list(self.unfinished.values())
            if len(left) == 1:
                self._fail(left.pop(), message)
            elif left:
                self.books.queue.extendleft([left[len(left) // 2 :], left[: len(left) // 2]])
            self._credit(self.seconds - cost(left))
        else:
            self._credit(min(self.credited + message, self.seconds))

    def _fail(self, task: Task, ended: Ended) -> None:
        error = ended.error or "The engine gave no result for this run."
        details = f"{ended.traceback or error}\n\nThe run: {task.run!r}\n"
        self.books.writer.add(Record(task.key, FAILED, json.dumps({"error": error})), details)
        self.books.progress.runs += 1
        self.books.progress.failed += 1

    def _credit(self, seconds: float) -> None:
        self.books.progress.seconds += seconds - self.credited
        self.credited = seconds


class _Worker:
    def __init__(self, device: str, store: Store) -> None:
        self.device = device
        self.assignment: _Assignment | None = None
        forks = _forks(device)
        context = multiprocessing.get_context("fork") if forks else multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, device, store.checkpoints), daemon=True)
        with warnings.catch_warnings(), contextlib.nullcontext() if forks else _without_main():
            warnings.filterwarnings("ignore", r".*fork\(\) may lead to deadlocks")  # about idle BLAS threads
            self.process.start()
        theirs.close()

    def give(self, assignment: _Assignment) -> None:
        self.assignment = assignment
        with contextlib.suppress(OSError):  # it has died, as `receive` will find
            self.connection.send(assignment.pack)

    def receive(self) -> bool:
        """Take what has arrived. False means that this worker is of no more use."""
        while self.assignment and self.connection.poll():
            try:
                message = self.connection.recv()
            except (EOFError, OSError):
                self.process.join(5)
                self.assignment.take(Ended(_cause_of_death(self.process.exitcode)))
                return False
            self.assignment.take(message)
            if isinstance(message, Ended):
                self.assignment = None
                return not message.error or self.device == "cpu"  # an error may leave CUDA unusable
        return True

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        with contextlib.suppress(Exception):  # the last message may be cut short
            while self.assignment and self.connection.poll():
                if isinstance(message := self.connection.recv(), Record):
                    self.assignment.take(message)
        self.connection.close()


def train_in_workers(packs: Sequence[Pack], devices: Sequence[str], store: Store, progress: Progress) -> None:
    """Train with a worker for each entry of `devices`. However this ends, what has finished is saved."""
    books = _Books(packs, store, progress)
    workers: dict[int, _Worker] = {}
    if packs and _forks(devices[0]):
        warm_up(packs)
    try:
        while books.queue or any(worker.assignment for worker in workers.values()):
            for slot, device in enumerate(devices):
                if books.queue and slot not in workers:
                    workers[slot] = _Worker(device, store)
            for worker in workers.values():
                if books.queue and not worker.assignment:
                    worker.give(_Assignment(books))
            wait([worker.connection for worker in workers.values() if worker.assignment], _POLL_SECONDS)
            for slot in [slot for slot, worker in workers.items() if not worker.receive()]:
                workers.pop(slot).stop()
            books.tick()
    finally:
        for worker in workers.values():
            worker.stop()
        books.writer.close()


def train_here(pack: Pack, device: str, threads: int | None, store: Store, progress: Progress) -> None:
    """Train one pack in this process."""
    books = _Books([pack], store, progress)
    assignment = _Assignment(books)

    def take(message: Message) -> None:
        assignment.take(message)
        books.tick()

    try:
        with threadpool_limits(1 if cost(pack) < _THREADS_PAY_SECONDS else threads):
            train_pack(pack, device, store.checkpoints, take)
    finally:
        books.writer.close()


def _forks(device: str) -> bool:
    """A fork starts with the parent's imports, data and kernels. CUDA and autograd's GPU threads do not survive one."""
    return FORKS and device == "cpu" and not ("torch" in sys.modules and gpu_count())


@contextlib.contextmanager
def _without_main() -> Iterator[None]:
    """A spawned process imports the main script again, which would start the sweep of a script with no guard."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _cause_of_death(code: int | None) -> str:
    if code is None or code >= 0:
        return f"Its worker exited with status {code}."
    hint = " The usual cause is too little memory: try fewer workers or a smaller batch." if code == -9 else ""
    return f"Its worker was killed by signal {-code} ({signal.strsignal(-code)}).{hint}"
