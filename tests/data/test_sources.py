import gzip
import hashlib
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from dpfair.data.builtin.sources import Source, cache_dir
from dpfair.errors import UserError

CONTENT = b"1,2,3\n" * 50_000


@pytest.fixture
def source(mirror):
    mirror.files["toy/rows.csv"] = CONTENT
    return Source("toy/rows.csv", f"{os.environ['DPFAIR_MIRROR']}/toy/rows.csv", hashlib.sha256(CONTENT).hexdigest())


def kept(folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_a_file_is_downloaded_once_from_its_own_address(source, mirror, monkeypatch, tmp_path):
    monkeypatch.delenv("DPFAIR_MIRROR")
    assert source.read(None) == source.read(None) == source.read(tmp_path) == CONTENT
    assert mirror.requests == ["toy/rows.csv"]
    assert kept(cache_dir()) == ["rows.csv"]


def test_data_dir_takes_the_download(source, tmp_path):
    source.read(tmp_path)
    assert (tmp_path / "toy/rows.csv").read_bytes() == CONTENT
    assert not cache_dir().exists()


@pytest.mark.parametrize("name", ["toy/rows.csv", "toy/rows.csv.gz"])
@pytest.mark.parametrize("saved_as", ["rows.csv", "rows.csv.gz"])
def test_data_dir_may_hold_a_file_plain_or_compressed(source, mirror, tmp_path, name, saved_as):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy" / saved_as).write_bytes(gzip.compress(CONTENT) if saved_as.endswith(".gz") else CONTENT)
    assert replace(source, name=name).read(tmp_path) == CONTENT
    assert mirror.requests == []


@pytest.mark.parametrize("name", ["toy/rows.csv", "toy/rows.csv.gz"])
@pytest.mark.parametrize("fault", ["page", "half", "broken connection", "missing"])
def test_a_bad_download_is_not_kept(source, mirror, name, fault):
    source, good = replace(source, name=name), gzip.compress(CONTENT) if name.endswith(".gz") else CONTENT
    bodies = {"page": b"<html>Sign in</html>", "half": good[: len(good) // 2], "broken connection": good}
    mirror.files = {name: bodies[fault]} if fault in bodies else {}
    mirror.breaks_off = fault == "broken connection"
    with pytest.raises(UserError, match={"missing": "404", "broken connection": "broke"}.get(fault, "checksum")):
        source.read(None)
    assert kept(cache_dir()) == []
    mirror.files, mirror.breaks_off = {name: good}, False
    assert source.read(None) == CONTENT


def test_offline_says_where_to_put_the_file(source, mirror):
    mirror.shutdown()
    mirror.server_close()
    with pytest.raises(UserError, match=r"offline.*save it as .*rows\.csv"):
        source.read(None)


def test_downloads_can_be_forbidden(source, mirror, monkeypatch):
    monkeypatch.setenv("DPFAIR_OFFLINE", "1")
    with pytest.raises(UserError, match="DPFAIR_OFFLINE"):
        source.read(None)
    assert mirror.requests == []


def test_a_cache_that_cannot_be_written_is_named(source):
    cache_dir().write_text("a file, not a folder")
    with pytest.raises(UserError, match=r"Cannot write.*DPFAIR_CACHE"):
        source.read(None)


def test_twenty_workers_on_a_cold_cache_download_once(source, mirror):
    with ThreadPoolExecutor(20) as pool:
        assert set(pool.map(source.read, [None] * 20)) == {CONTENT}
    assert len(mirror.requests) == 1


def test_processes_on_a_cold_cache_download_once(source, mirror):
    with multiprocessing.get_context("spawn").Pool(3) as pool:
        assert set(pool.map(source.read, [None] * 3, chunksize=1)) == {CONTENT}
    assert len(mirror.requests) == 1


def test_what_a_killed_download_left_is_replaced(source):
    (cache_dir() / "toy").mkdir(parents=True)
    (cache_dir() / "toy/.partial.rows.csv").write_bytes(CONTENT[:10])
    assert source.read(None) == CONTENT
    assert kept(cache_dir()) == ["rows.csv"]


@pytest.mark.parametrize("name", ["lsac", "mnist"])
def test_real_files_download(builtin, mirror, real_data, name):
    for file in (real_data / name).glob("*.gz"):
        mirror.files[f"{name}/{file.name}"] = file.read_bytes()
        mirror.files[f"{name}/{file.stem}"] = gzip.decompress(file.read_bytes())
    assert builtin(name).fingerprint(None) == builtin(name).fingerprint(real_data)
    assert len(mirror.requests) == len(set(mirror.requests)) == {"lsac": 2, "mnist": 4}[name]
