import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pandas as pd
import pytest

import dpfair

EXAMPLES = Path(__file__).parents[2] / "examples"

TROUBLE = '''
import os, pathlib, signal, time

from dpfair.fairness.metrics import Metrics


class Trouble(Metrics):
    """Misbehaves while it scores, for as long as the file `armed` exists."""

    mode: str

    def extra(self, labels, predictions, probabilities):
        with open("scored.log", "a") as log:
            print(self.mode, os.getpid(), file=log)
        if pathlib.Path("armed").exists():
            if self.mode == "raise":
                raise ZeroDivisionError("on purpose")
            if self.mode == "memory":
                raise MemoryError
            if self.mode == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
        while self.mode == "hang" and pathlib.Path("armed").exists():
            time.sleep(0.05)
        return {}
'''

STALLING = '''
import itertools, pathlib, time

from dpfair.engine import trainer
from dpfair.engine.rules.dpsgd import DPSGD

trainer.CHECKPOINT_SECONDS = 0
calls = itertools.count()


class Stalling(DPSGD):
    """Logs each step, and stalls in the middle of a training for as long as the file `armed` exists."""

    def scales(self, batch):
        with open("steps.log", "a") as log:
            log.write(".")
        if next(calls) == 700 and pathlib.Path("armed").exists():
            pathlib.Path("stalled").touch()
            time.sleep(600)
        return super().scales(batch)
'''


class Project:
    """A user's folder, with their own options in conf/."""

    quick = ("optimizer.steps=5", "optimizer.batch_size=64", "model.hidden=[4]", "out=study")

    long = ("optimizer=stalling", "optimizer.steps=1000", "optimizer.batch_size=256", "model.hidden=[4]", "out=study")

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.env = dict(os.environ, DPFAIR_OFFLINE="1")
        self.started: list[subprocess.Popen] = []
        self.write("trouble.py", TROUBLE)
        self.write("conf/metrics/trouble.yaml", "_target_: trouble.Trouble\nmode: fine\n")
        self.write("stalling.py", STALLING)
        self.write("conf/optimizer/stalling.yaml", "defaults: [dpsgd]\n_target_: stalling.Stalling\n")

    def write(self, name: str, text: str = "") -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def start(self, *arguments: str, command: str = "train") -> subprocess.Popen:
        words = [sys.executable, "-m", f"dpfair.{command}", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.started.append(subprocess.Popen(words, cwd=self.folder, env=self.env, start_new_session=True, **pipes))
        return self.started[-1]

    def command(self, *arguments: str, command: str = "train") -> subprocess.CompletedProcess:
        process = self.start(*arguments, command=command)
        out, err = process.communicate(timeout=300)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def scored(self) -> dict[str, int]:
        """The modes that were scored since the last call, and the process that did each."""
        log = self.folder / "scored.log"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return {mode: int(pid) for mode, pid in map(str.split, lines)}

    def disarm_once_stalled(self) -> None:
        self.until((self.folder / "stalled").exists)
        for name in ("armed", "steps.log"):
            (self.folder / name).unlink()

    def assert_long_run_went_on(self) -> None:
        """It took only the steps that were left, and still gives what an undisturbed run does."""
        assert 300 <= len((self.folder / "steps.log").read_text()) < 950
        assert not list((self.folder / "study").rglob("*.npz*"))
        calm = dpfair.run([*self.long, "optimizer=dpsgd", "out=calm"]).results
        assert list(self.results()["auc_roc"]) == pytest.approx(list(calm["auc_roc"]), abs=1e-9)

    def results(self, study: str = "study") -> pd.DataFrame:
        return pd.read_csv(self.folder / study / "results.csv")

    @staticmethod
    def until(condition, seconds: float = 120):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "it did not happen in time"
            time.sleep(0.05)
        return value


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DPFAIR_OFFLINE", "1")
    monkeypatch.setattr(sys, "path", list(sys.path))
    made = Project(tmp_path)
    yield made
    for process in made.started:
        process.kill()
        process.wait()
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith((str(tmp_path), str(EXAMPLES))):
            del sys.modules[name]
