"""Hydra's override syntax, read so that the text that was typed is never lost."""

import math
import random
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override
from hydra.errors import HydraException

from dpfair.errors import UserError

MAX_RUNS = 200_000

# A quoted string counts only where a value starts, so that the apostrophe in O'Brien is a plain character.
_TOKEN = re.compile(r"""(?:^|(?<=[,\[({:]))\s*(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|\\.|.""", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Typed:
    """A value from the command line. The field that receives it chooses between Hydra's reading and the text."""

    value: Any
    text: str
    items: tuple["Typed", ...] | None = None  # set for a list


@dataclass(frozen=True)
class Interval:
    """A continuous axis of a random search."""

    low: float
    high: float
    log: bool
    whole: bool

    def draw(self, generator: random.Random) -> float:
        share = generator.random()
        value = self.low * (self.high / self.low) ** share if self.log else self.low + (self.high - self.low) * share
        return round(value) if self.whole else min(max(float(f"{value:.6g}"), self.low), self.high)


Axis = list[Any] | Interval | Glob


@dataclass(frozen=True)
class Assignment:
    key: str
    text: str
    prefix: str  # "", "+", "++" or "~"


def assignments(overrides: Iterable[str]) -> dict[str, Assignment]:
    """Split each override into its key and its text. Of two for one key, the later wins."""
    found = {}
    for override in overrides:
        match = re.fullmatch(r"(\+{0,2}|~)([\w./@-]+)(=.*)?", override, re.DOTALL)
        if not match or (match[3] is None and match[1] != "~"):
            raise UserError(
                f"{override!r} is not an override. Write KEY=VALUE with no spaces around the =, such as "
                "optimizer.lr=0.01, and put quotes around an override that has spaces in it."
            )
        found[match[2]] = Assignment(match[2], (match[3] or "")[1:], match[1])
    return found


def parse_axis(key: str, text: str) -> Axis:
    """The values that `key=text` stands for: one, or those of a sweep."""
    parts = _split(text)
    if len(parts) > 1 and all(parts):
        return [_element(part) for part in parts]
    parsed = _parse(text)
    if parsed is None or not parsed.is_sweep_override():
        return [_element(text)]
    sweep: Any = parsed.value()
    if isinstance(sweep, Glob):
        return sweep
    if parsed.is_interval_sweep():
        log = "log" in sweep.tags
        if not (math.isfinite(sweep.end - sweep.start) and sweep.start < sweep.end) or (log and sweep.start <= 0):
            raise UserError(f"{key}={text}: an interval runs from low to high, and a log interval starts above 0.")
        return Interval(sweep.start, sweep.end, log, whole=isinstance(sweep.start, int))
    if parsed.is_range_sweep() and not (sweep.step and (sweep.stop - sweep.start) / sweep.step <= MAX_RUNS):
        raise UserError(f"{key}={text} has too many values: a sweep may have at most {MAX_RUNS:,} runs.")
    values = [Typed(value, str(value)) for value in map(Override._convert_value, parsed.sweep_iterator())]
    if not values:
        raise UserError(f"{key}={text} has no values. A range stops before its end: range(3) is 0, 1 and 2.")
    return values


def plain(value: Any) -> Any:
    """Hydra's reading of a value, wherever it came from."""
    return value.value if isinstance(value, Typed) else value


def _element(text: str) -> Typed:
    if text.startswith("[") and text.endswith("]"):
        items = tuple(_element(part) for part in _split(text[1:-1]) if part)
        return Typed([item.value for item in items], text, items)
    if re.fullmatch(r"[1-9]\d{0,17}", text, re.ASCII):
        return Typed(int(text), text)
    parsed = _parse(text)
    if parsed is None or parsed.is_sweep_override():
        return Typed(text, text)
    value = parsed.value()
    return Typed(value, value if isinstance(value, str) and value else text.strip("'\""))


def _split(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("[", "(", "{")) - (token in ("]", ")", "}"))
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def _parse(text: str) -> Override | None:
    try:
        return _parser().parse_overrides([f"key={text}"])[0]
    except HydraException:
        return None


@cache
def _parser() -> OverridesParser:
    return OverridesParser.create()
