"""The release folder: written whole or not at all, never over another, and checked when read."""

import errno
import hashlib
import json
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dpfair.errors import UserError

VERSION = 1
MANIFEST = "manifest.json"
WEIGHTS, ENCODING, MODEL, MITIGATION, PRIVACY, CARD = FILES = (
    "weights.safetensors",
    "encoding.json",
    "model.json",
    "mitigation.json",
    "privacy.json",
    "model_card.md",
)


def as_json(value: Any) -> bytes:
    return (json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode()


def free_name(wanted: Path) -> Path:
    """`wanted`, or the first of `wanted-2`, `wanted-3`... that does not exist."""
    path, number = wanted, 1
    while path.exists():
        number += 1
        path = wanted.with_name(f"{wanted.name}-{number}")
    return path


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """Yield a hidden folder that becomes `out` at the end. A bad `out` fails here, before any budget is spent."""
    out = out.resolve()
    taken = UserError(f"{out} already exists, and a release never overwrites anything. Choose another with out=FOLDER.")
    if out.exists() and not (out.is_dir() and next(out.iterdir(), None) is None):
        raise taken
    if out == Path.cwd():
        raise UserError("A release needs a folder of its own. Name one with out=FOLDER.")
    draft = out.with_name(f".unfinished-release-{secrets.token_hex(4)}")
    try:
        draft.mkdir(parents=True)
    except OSError as error:
        raise UserError(f"Cannot write to {out.parent}: {error.strerror}. Choose another with out=FOLDER.") from None
    try:
        yield draft
        try:
            draft.rename(out)  # fails if anything has been put there meanwhile
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
                raise taken from None
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    checksums = {name: hashlib.sha256(files[name]).hexdigest() for name in FILES}
    for name, content in {**files, MANIFEST: as_json({"version": VERSION, "sha256": checksums})}.items():
        (folder / name).write_bytes(content)


def read_files(folder: Path) -> dict[str, bytes]:
    """Every file's content, once it has matched its checksum."""
    if not any((folder / name).is_file() for name in (MANIFEST, *FILES)):
        raise UserError(f"{folder} is not a release. Give a folder that `python -m dpfair.release` wrote.")
    try:
        manifest = json.loads(_content(folder, MANIFEST))
        if manifest["version"] != VERSION:
            raise UserError(f"{folder} has format version {manifest['version']}, not {VERSION}. Upgrade dpfair.")
        checksums = {name: manifest["sha256"][name] for name in FILES}
    except UserError:
        raise
    except (ValueError, KeyError, TypeError):
        raise damaged(folder, f"{MANIFEST} cannot be read") from None
    files = {name: _content(folder, name) for name in FILES}
    for name, content in files.items():
        if hashlib.sha256(content).hexdigest() != checksums[name]:
            raise damaged(folder, f"{name} has changed since it was written")
    return files


def damaged(folder: Path, problem: str) -> UserError:
    return UserError(f"The release {folder} is damaged: {problem}. Get a fresh copy of the whole folder.")


def _content(folder: Path, name: str) -> bytes:
    if not (folder / name).is_file():
        raise damaged(folder, f"{name} is missing")
    return (folder / name).read_bytes()
