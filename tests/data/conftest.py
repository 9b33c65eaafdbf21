"""Built-in datasets as their YAML files configure them, and a download server on the loopback interface."""

import os
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from pkgutil import resolve_name

import pytest
import yaml

from dpfair.data.builtin import base

CONF = Path(__file__).parents[2] / "conf" / "dataset"


@pytest.fixture
def builtin(tmp_path, monkeypatch):
    """Makes a dataset from its name and overrides, offline and with empty caches."""
    monkeypatch.setenv("DPFAIR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DPFAIR_OFFLINE", "1")
    monkeypatch.setattr(base, "_load", base.cache(base._load.__wrapped__))

    def make(name, **overrides):
        config = yaml.safe_load((CONF / f"{name}.yaml").read_text())
        return resolve_name(config.pop("_target_"))(name=name, **{**config, **overrides})

    return make


@pytest.fixture
def real_data():
    if not os.environ.get("DPFAIR_TEST_DATA"):
        pytest.skip("set DPFAIR_TEST_DATA to a data_dir")
    return Path(os.environ["DPFAIR_TEST_DATA"])


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), MirrorHandler)
        self.files: dict[str, bytes] = {}
        self.requests: list[str] = []
        self.breaks_off = False


class MirrorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.lstrip("/")
        self.server.requests.append(name)
        if name not in self.server.files:
            self.send_error(404)
            return
        body = self.server.files[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if self.server.breaks_off else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(builtin, monkeypatch):
    """Allows downloads, and sends all of them to a server that this fixture runs."""
    with Mirror() as server:
        threading.Thread(target=partial(server.serve_forever, poll_interval=0.01), daemon=True).start()
        monkeypatch.setenv("DPFAIR_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("DPFAIR_OFFLINE")
        yield server
        server.shutdown()
