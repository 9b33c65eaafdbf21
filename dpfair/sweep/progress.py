"""One progress bar with the time left. A log file gets a line now and then instead."""

import shutil
import sys
import time
from types import TracebackType
from typing import Self

_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 30.0


def say(line: str) -> None:
    print(printable(line), flush=True)


def printable(text: str) -> str:
    """Users' text with its control characters spelt out, since a terminal would obey them."""
    return "".join(letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in text)


def duration(seconds: float) -> str:
    if seconds < 1:
        return "under 1 s"
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:,.1f} days"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


class Progress:
    """Work is measured in the plans' estimated seconds, so the time left holds when runs differ in cost."""

    def __init__(self, total_runs: int, total_seconds: float) -> None:
        self.total_runs = total_runs
        self.total_seconds = total_seconds
        self.runs = 0
        self.failed = 0
        self.seconds = 0.0
        self._redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._start = self._shown = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        if self._redraws:
            self._draw("")

    def show(self) -> None:
        now = time.monotonic()
        if now - self._shown < (_REDRAW_SECONDS if self._redraws else _LOG_SECONDS):
            return
        self._shown = now
        share = min(self.seconds / self.total_seconds, 1.0) if self.total_seconds else 0.0
        text = f"{share:4.0%}  {self.runs:,}/{count(self.total_runs, 'run')}"
        if self.failed:
            text += f", {self.failed:,} failed"
        if share > 0:
            text += f", {duration((now - self._start) * (1 - share) / share)} left"
        if self._redraws:
            self._draw(f"[{'#' * round(24 * share):-<24}] {text}")
        else:
            print(text.strip(), file=sys.stderr, flush=True)

    def _draw(self, line: str) -> None:
        width = min(shutil.get_terminal_size().columns, 80) - 1
        print(f"\r{line[:width]:{width}}\r{line[:width]}", end="", file=sys.stderr, flush=True)
