"""A study as users see it: tables of the results that are still current."""

import io
import itertools
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from dpfair.errors import UserError
from dpfair.runs.version import ENGINE_VERSION
from dpfair.sweep.manifest import Entry, Manifest, Part, digest
from dpfair.sweep.options import GROUPS
from dpfair.sweep.sources import file_digest
from dpfair.sweep.store import FAILED, Store, replacing
from dpfair.sweep.tables import tabulate
from dpfair.text import read_csv, write_csv

_REQUIRED = ("dataset", "model", "optimizer", "seed", "fold", "split")


@dataclass(eq=False, repr=False)
class Study:
    folder: Path
    results: pd.DataFrame
    """A row per setting, seed, fold and split."""
    groups: pd.DataFrame
    """A row per run, split and group."""
    missing: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["status", "error", "key"]))
    """A row per planned run that has no result. Its `status` is `failed` or `not run`."""
    notices: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    """The commands that made the study. Repeating one trains what it lacks."""

    def __repr__(self) -> str:
        return f"Study({str(self.folder)!r}: {self.finished:,} runs finished, {len(self.missing):,} missing)"

    @property
    def finished(self) -> int:
        return int(((self.results["split"] == "test") & (self.results["status"] != FAILED)).sum())

    def report(self, out: str | os.PathLike[str] | None = None) -> Path:
        """Write tables/, figures/ and report.html, by default in the study's folder."""
        from dpfair.analysis.report import write_report

        return write_report(
            self.results,
            self.groups,
            self.folder if out is None else Path(out).expanduser(),
            missing=int((self.missing["status"] != FAILED).sum()),
            notices=self.notices,
            commands=self.commands,
        )

    def export(self, folder: Path, prefix: str = "") -> None:
        """Write results.csv and groups.csv."""
        for name, frame in (("results", self.results), ("groups", self.groups)):
            with replacing(folder / f"{prefix}{name}.csv") as partial:
                write_csv(frame, partial)


def identifying(frame: pd.DataFrame) -> list[str]:
    """The columns that tell one setting from another."""
    return [name for name in frame.columns if name.partition(".")[0] in GROUPS]


def of_command(store: Store, manifest: Manifest) -> Study:
    """The runs of one command."""
    return _stored([store], [(manifest, manifest.entries)], [])


def load(folders: Sequence[str | os.PathLike[str]]) -> Study:
    """Every current result in these folders. One without a store may hold an exported results.csv instead."""
    if not folders:
        raise UserError("Name at least one study's folder, such as outputs/compas.")
    stores = [Store(Path(folder).expanduser()) for folder in folders]
    studies = [_exported(store.folder) for store in stores if not store.exists()]
    if stores := [store for store in stores if store.exists()]:
        studies.insert(0, _stored(stores, *_current(stores)))
    if len(studies) == 1:
        return studies[0]
    return Study(
        studies[0].folder,
        _union([study.results for study in studies], ["split"]),
        _union([study.groups for study in studies], ["split", "kind", "group"]),
        studies[0].missing,
        studies[0].notices,
        [command for study in studies for command in study.commands],
    )


def _stored(stores: list[Store], planned: list[tuple[Manifest, list[Entry]]], notices: list[str]) -> Study:
    tables = tabulate(planned, itertools.chain.from_iterable(store.records() for store in stores))
    if len(tables.missing):
        notices = notices + [f"{path} is damaged and was left out." for store in stores for path in store.damaged]
    commands = list(dict.fromkeys(manifest.command for manifest, _ in planned))
    return Study(stores[0].folder, tables.results, tables.groups, tables.missing, notices + tables.notices, commands)


def _current(stores: list[Store]) -> tuple[list[tuple[Manifest, list[Entry]]], list[str]]:
    """Each current run once, under the command that planned it, and a notice for the rest."""
    manifests = sorted((m for store in stores for m in store.read_manifests()), key=lambda manifest: manifest.time)
    if not manifests:
        raise UserError(f"{stores[0].manifests} is empty or damaged. Repeat the command that made the study.")
    why_outdated = _judge(manifests)
    planned = []
    taken: set[str] = set()
    outdated: dict[str, str] = {}
    for manifest in sorted(manifests, key=lambda manifest: manifest.experiment is None):
        reasons = [why_outdated(manifest, part) for part in manifest.parts]
        entries = []
        for entry in manifest.entries:
            if reason := next((reasons[index] for index in entry.parts if reasons[index]), None):
                outdated[entry.key] = reason
            elif entry.key not in taken:
                taken.add(entry.key)
                entries.append(entry)
        if entries:
            planned.append((manifest, entries))
    counts = Counter(reason for key, reason in outdated.items() if key not in taken)
    if not planned:
        raise UserError(
            f"Every result in {stores[0].folder} is outdated, since {' and '.join(counts)}. "
            f"Train them again with: {manifests[-1].command}"
        )
    return planned, [f"Outdated runs are left out ({count:,}), since {reason}." for reason, count in counts.items()]


def _judge(manifests: list[Manifest]) -> Callable[[Manifest, Part], str]:
    """Why a part is outdated, if it is. Files that are gone are taken to be as the latest command found them."""
    parts = [part for manifest in manifests for part in manifest.parts]
    code = {(part.group, part.values.get("name")): part.code for part in parts}
    data = {digest(part.values): part.data for part in parts if part.data}

    def why_outdated(manifest: Manifest, part: Part) -> str:
        if manifest.engine > ENGINE_VERSION:
            raise UserError("This study was trained by a newer dpfair. Upgrade dpfair, or read its results.csv.")
        if manifest.engine != ENGINE_VERSION:
            return "dpfair's engine has changed"
        if part.code != code[part.group, part.values.get("name")]:
            return f"the source of {part.group}={part.values['name']} has changed"
        if part.data and part.data != data[digest(part.values)]:
            return f"the data of dataset={part.values['name']} has changed"
        for name, known in part.files.items():
            if Path(name).is_file() and os.access(name, os.R_OK) and file_digest(Path(name)) != known:
                return f"{Path(name).name} has changed"
        return ""

    return why_outdated


def _exported(folder: Path) -> Study:
    def find(name: str) -> Path | None:
        return next((path for path in (folder / f"{name}.csv", folder / f"{name}.csv.gz") if path.is_file()), None)

    path = folder if folder.is_file() else find("results")
    if path is None:
        inside = [str(child) for child in sorted(folder.glob("*")) if Store(child).exists()]
        hint = f"These are: {', '.join(inside[:8])}." if inside else "Give the `out` folder of a train command."
        raise UserError(f"{folder} {'is not a study' if folder.exists() else 'does not exist'}. {hint}")
    results = _read(path, "status")
    beside = path.with_name(path.name.replace("results", "groups"))
    groups = find("groups") or (beside if beside != path and beside.is_file() else None)
    empty = pd.DataFrame(columns=[*identifying(results), "seed", "fold", "split", "group", "kind", "rows"])
    return Study(path.parent, results, _read(groups, "group") if groups else empty)


def _read(path: Path, own_column: str) -> pd.DataFrame:
    try:
        frame = read_csv(path)
    except (ValueError, OSError, EOFError) as error:
        raise UserError(f"{path} cannot be read as CSV ({str(error).strip()}). Export it again.") from None
    if lacking := [name for name in (*_REQUIRED, own_column) if name not in frame]:
        raise UserError(f"{path} was not written by dpfair: it has no column {', '.join(lacking)}.")
    return frame


def _union(frames: list[pd.DataFrame], within: list[str]) -> pd.DataFrame:
    """Join tables that may share runs. They pass through CSV, so that the stored "1" equals the exported 1."""
    text = io.StringIO()
    write_csv(pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True), text)
    text.seek(0)
    joined = read_csv(text)
    if "status" in joined:
        joined = joined.sort_values("status", key=lambda status: status == FAILED, kind="stable")
    names = [name for name in (*identifying(joined), "seed", "fold", "folds", *within) if name in joined]
    return joined.drop_duplicates(names).sort_index().reset_index(drop=True)
