"""The package works outside the checkout, however it was installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)  # by way of the sdist
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_trains_and_reports(source, tmp_path):
    site = tmp_path / "site"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "-t", site, source(tmp_path))
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert call(sys.executable, "-c", "import dpfair; print(dpfair.__file__)", **elsewhere).startswith(str(site))
    assert (site / "dpfair" / "py.typed").exists()
    shown = call(sys.executable, "-m", "dpfair.train", "dataset=compas", "optimizer=dpsgd", "report=true", **elsewhere)
    assert "Female" in shown
    assert list(pd.read_csv(tmp_path / "outputs/compas/results.csv")["status"]) == ["ok", "ok"]
    assert (tmp_path / "outputs/compas/report.html").exists()
