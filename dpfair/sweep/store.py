"""A study's folder. Files are written whole under names of their own, so many nodes share it without locks."""

import contextlib
import gzip
import json
import os
import secrets
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

from dpfair.errors import UserError
from dpfair.sweep.manifest import Entry, Manifest, Part

FORMAT = 1
FAILED = "failed"
_FLUSH_SECONDS = 1.0
_MOST_RECORDS = 500  # in a file, so that each try on a full disk is cheap however many are waiting


class Record(NamedTuple):
    """What one run gave."""

    key: str
    status: str
    body: str  # one line of JSON: rows, groups and notices, or else the error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file that takes the place of `path` only once it is whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.runs = folder / "store" / "runs"
        self.manifests = folder / "store" / "commands"
        self.checkpoints = folder / "store" / "checkpoints"
        self.damaged: set[Path] = set()

    def exists(self) -> bool:
        return self.manifests.is_dir()

    def check_usable(self) -> None:
        """Refuse a folder in which a study would destroy something."""
        nearest = next(path for path in (self.folder, *self.folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise UserError(f"out={self.folder} cannot be a folder, because {nearest} is a file. Choose another.")
        for name in () if self.exists() else ("results.csv", "groups.csv", "report.html"):
            if (self.folder / name).exists():
                raise UserError(
                    f"out={self.folder} has a {name} that no study in that folder wrote, and it would be replaced. "
                    "Choose another folder, or move the file."
                )

    def traceback_path(self, key: str) -> Path:
        return self.folder / "failures" / f"{key[:12]}.txt"

    def save_manifest(self, manifest: Manifest) -> None:
        _write(self.manifests / f"{manifest.name}.jsonl.gz", vars(manifest), [])

    def read_manifests(self, name: str = "*") -> Iterator[Manifest]:
        for path in sorted(self.manifests.glob(f"{name}.jsonl.gz")):
            if read := self._read(path):
                fields = read[0]
                fields["parts"] = [Part(*part) for part in fields["parts"]]
                fields["entries"] = [Entry(*entry) for entry in fields["entries"]]
                yield Manifest(**fields)

    def save(self, records: list[Record]) -> None:
        header = {"runs": [[record.key, record.status] for record in records]}
        name = f"{time.time_ns():x}-{secrets.token_hex(6)}.jsonl.gz"
        _write(self.runs / name, header, [record.body for record in records])

    def records(self, skip: set[Path] | None = None) -> Iterator[Record]:
        """Every record, newest first. With `skip`, only those of other files, which then join it."""
        for path in sorted(set(self.runs.glob("*.jsonl.gz")) - (skip or set()), reverse=True):
            if read := self._read(path):
                if skip is not None:
                    skip.add(path)
                for (key, status), body in zip(read[0]["runs"], read[1].split("\n"), strict=True):
                    yield Record(key, status, body)

    def finished(self) -> set[str]:
        """The keys that have a result. A failure is not one."""
        return {record.key for record in self.records() if record.status != FAILED}

    def _read(self, path: Path) -> tuple[dict[str, Any], str] | None:
        try:
            first, _, rest = gzip.decompress(path.read_bytes()).decode().partition("\n")
            header = from_json(first)
        except (gzip.BadGzipFile, EOFError, zlib.error, ValueError):
            self.damaged.add(path)  # its runs count as missing
            return None
        if (version := header.pop("format")) > FORMAT:
            raise UserError(
                f"{self.folder} was written in format {version} by a newer dpfair; this one reads up to {FORMAT}. "
                "Upgrade dpfair, or choose another folder with out=."
            )
        return header, rest


def _write(path: Path, header: dict[str, Any], lines: list[str]) -> None:
    text = "\n".join([json.dumps({"format": FORMAT, **header}), *lines])
    with replacing(path) as partial:
        partial.write_bytes(gzip.compress(text.encode(), compresslevel=1))


class Writer:
    """Saves records a file at a time. What a full disk refuses is kept, and offered again."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.waiting: list[Record] = []
        self._last = -_FLUSH_SECONDS

    def add(self, record: Record, traceback: str = "") -> None:
        self.waiting.append(record)
        path = self.store.traceback_path(record.key)
        with contextlib.suppress(OSError):  # the record itself names the error
            if traceback:
                with replacing(path) as partial:
                    partial.write_text(traceback, encoding="utf-8", errors="backslashreplace")
            else:
                path.unlink(missing_ok=True)

    def flush_if_due(self) -> None:
        if self.waiting and time.monotonic() - self._last >= _FLUSH_SECONDS:
            with contextlib.suppress(OSError):
                self._flush()

    def close(self) -> None:
        """Save the rest, elsewhere if need be."""
        try:
            if self.waiting:
                self._flush()
        except OSError as error:
            problem = f"{len(self.waiting):,} results could not be saved in {self.store.folder} ({error.strerror})."
            try:
                rescue = Store(Path(tempfile.mkdtemp(prefix="dpfair-rescue-")))
                rescue.save(self.waiting)
            except OSError:
                raise UserError(f"{problem} Make room and repeat the command: it trains only those again.") from None
            raise UserError(
                f"{problem} They are safe in {rescue.runs}. Make room, move the file from there into "
                f"{self.store.runs}, and repeat the command."
            ) from None

    def _flush(self) -> None:
        self._last = time.monotonic()
        while self.waiting:
            self.store.save(self.waiting[:_MOST_RECORDS])
            del self.waiting[:_MOST_RECORDS]
