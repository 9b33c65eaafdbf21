"""What a command asked for: its runs, each under a key that changes whenever its result could."""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dpfair.runs.version import ENGINE_VERSION
from dpfair.sweep.options import GROUPS
from dpfair.sweep.sources import file_digest, source_of

if TYPE_CHECKING:
    from dpfair.config import Choice
    from dpfair.runs.run import Run


class Part(NamedTuple):
    """One group's share of a run. A grid has few distinct parts, so each is described once."""

    group: str
    values: dict[str, Any]  # empty for the privacy of a run that has none
    code: str  # the class, and a digest of its source if it is a user's
    data: str  # a dataset's fingerprint
    files: dict[str, str]  # the user's own files behind `code` and `data`, and their digests


class Entry(NamedTuple):
    key: str
    parts: list[int]  # for each group, an index into Manifest.parts
    seed: int
    fold: int
    folds: int


@dataclass
class Manifest:
    parts: list[Part]
    entries: list[Entry]
    command: str = ""
    experiment: str | None = None
    engine: int = ENGINE_VERSION
    time: float = field(default_factory=time.time)

    @property
    def keys(self) -> list[str]:
        return [entry.key for entry in self.entries]

    @property
    def name(self) -> str:
        return digest(self.experiment, sorted(self.keys))


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def describe(runs: Sequence["Run"]) -> Manifest:
    """Give each run its key. This fetches and checks every dataset."""
    parts: list[Part] = []
    digests: list[str] = []
    indexes: dict[tuple[str, int], int] = {}
    entries = []
    for run in runs:
        own = []
        for group in GROUPS:
            choice = getattr(run, group)
            if (group, id(choice)) not in indexes:
                indexes[group, id(choice)] = len(parts)
                parts.append(part := _part(group, choice, run))
                # Leaving out nulls lets a later version add an optional key and still find these results.
                values = {key: value for key, value in part.values.items() if value is not None}
                digests.append(digest(values, part.code, part.data))
            own.append(indexes[group, id(choice)])
        key = digest(ENGINE_VERSION, [digests[index] for index in own], run.seed, run.fold, run.folds)
        entries.append(Entry(key, own, run.seed, run.fold, run.folds))
    return Manifest(parts, entries, engine=ENGINE_VERSION)


def _part(group: str, choice: "Choice | None", run: "Run") -> Part:
    if choice is None:
        return Part(group, {}, "", "", {})
    source, files = source_of(type(choice))
    code = type(choice).__qualname__ + (f"@{source}" if source else "")
    data = ""
    if group == "dataset":
        data = run.dataset.fingerprint(run.data_dir)
        path = getattr(choice, "path", None)
        if isinstance(path, str | Path) and (file := Path(path).expanduser().absolute()).is_file():
            files = files | {str(file): file_digest(file)}
    return Part(group, choice.model_dump(mode="json"), code, data, files)
