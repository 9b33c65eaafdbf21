"""Where a dataset's files come from: `data_dir`, the package, or a download that is made once."""

import gzip
import hashlib
import logging
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dpfair.errors import UserError

PACKAGED = Path(__file__).parent / "files"
UNREADABLE = (OSError, EOFError, zlib.error, zipfile.BadZipFile)
TIMEOUT_SECONDS = 30

log = logging.getLogger(__name__)


def cache_dir() -> Path:
    """The folder for downloads and decoded images."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("DPFAIR_CACHE") or user_cache_path("dpfair")).expanduser()


def existing(path: Path) -> Path | None:
    """The file as it is, plain or compressed."""
    plain = path.with_name(path.name.removesuffix(".gz"))
    return next((file for file in (plain, plain.with_name(f"{plain.name}.gz")) if file.is_file()), None)


def read_bytes(path: Path) -> bytes:
    content = path.read_bytes()
    return gzip.decompress(content) if path.suffix == ".gz" else content


def stamp(path: Path) -> tuple[int, ...]:
    """A quick sign of whether a file has changed."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def made_once(target: Path) -> Iterator[Path | None]:
    """Give one process a scratch file that becomes `target` on success. The others wait for it, and get None."""
    from filelock import FileLock

    scratch = target.with_name(f".partial.{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f".{target.name}.lock")):
            if target.exists():
                yield None
                return
            try:
                yield scratch
                scratch.replace(target)
            finally:
                scratch.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot write {target}: {error.strerror}. Point data_dir or DPFAIR_CACHE at a writable folder with room."
        ) from None


@dataclass(frozen=True)
class Source:
    """One published file."""

    name: str  # its place under data_dir
    url: str | None = None  # None if it comes with the package
    sha256: str | None = None  # of the uncompressed bytes; a zip file has checksums of its own

    def read(self, data_dir: Path | None) -> bytes:
        """The checked and uncompressed content."""
        path = self.fetch(data_dir)
        content = self._checked(path)
        if content is None:
            raise UserError(
                f"{path} is damaged, or is not the published file: its checksum is wrong. "
                "Move it away to get a fresh copy. To train on a file of your own, use dataset=table."
            )
        return content

    def fetch(self, data_dir: Path | None) -> Path:
        return self.find(data_dir) or self._download(data_dir)

    def find(self, data_dir: Path | None) -> Path | None:
        found = existing(data_dir / self.name) if data_dir else None
        return found or existing((cache_dir() if self.url else PACKAGED) / self.name)

    def _checked(self, path: Path) -> bytes | None:
        try:
            content = read_bytes(path)
            if path.suffix == ".zip":
                with zipfile.ZipFile(path) as archive:
                    return None if archive.testzip() else content
        except PermissionError:
            raise UserError(f"Cannot read {path}: permission denied. Make it readable.") from None
        except UNREADABLE:
            return None
        return content if hashlib.sha256(content).hexdigest() == self.sha256 else None

    def _download(self, data_dir: Path | None) -> Path:
        target = (data_dir or cache_dir()) / self.name
        mirror = os.environ.get("DPFAIR_MIRROR")
        url = f"{mirror.rstrip('/')}/{self.name}" if mirror else self.url
        remedy = f"Fetch {url} yourself and save it as {target}, or set data_dir to a folder that holds {self.name}."
        if url is None:
            raise UserError(f"The packaged file {self.name} is missing. Install dpfair again.")
        if os.environ.get("DPFAIR_OFFLINE", "0") not in ("", "0"):
            raise UserError(f"{self.name} is not on this machine, and DPFAIR_OFFLINE forbids downloads. {remedy}")
        from pooch import HTTPDownloader
        from requests import HTTPError, RequestException

        with made_once(target) as scratch:
            if scratch:
                log.info("Downloading %s to %s", url, target)
                try:
                    HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=1 << 16)(url, str(scratch), None)
                except HTTPError as error:
                    status = error.response.status_code if error.response is not None else "an error"
                    raise UserError(f"Cannot download {self.name}: the server answered {status}. {remedy}") from None
                except RequestException:
                    raise UserError(
                        f"Cannot download {self.name}: this machine is offline, or the connection broke. {remedy}"
                    ) from None
                if self._checked(scratch) is None:
                    raise UserError(
                        f"The download of {self.name} failed its checksum, and was discarded. "
                        f"It may have been cut short, or be a proxy's web page. {remedy}"
                    )
        return target
