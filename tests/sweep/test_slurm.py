"""On a real one-node SLURM that listens on loopback only. It has no GPU."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

import dpfair
from dpfair.errors import UserError
from dpfair.fairness.metrics import Metrics
from dpfair.sweep import slurm
from dpfair.sweep.store import Store

SCRIPT = Path(__file__).with_name("slurm-local.sh")
LAUNCH = Path(__file__).parents[2] / "launch" / "slurm.sh"
EXTENSION = Path(__file__).parents[2] / "examples" / "extension" / "conf"
SITE = ("--config-dir", "conf", "device=cpu", "hydra.launcher.cpus_per_task=1", "hydra.launcher.mem_gb=1")


@pytest.fixture(scope="module")
def slurm_env():
    path = os.environ["PATH"] + ":/usr/sbin"
    if missing := [name for name in ("munged", "slurmctld", "slurmd", "sbatch") if not shutil.which(name, path=path)]:
        pytest.skip(f"SLURM is not installed: no {', '.join(missing)}")
    if os.geteuid():
        pytest.skip("starting SLURM's daemons needs root")
    if socket.gethostbyname(socket.gethostname()) != "127.0.0.1":
        pytest.skip("the host name does not resolve to 127.0.0.1, and the test cluster listens nowhere else")
    with tempfile.TemporaryDirectory() as parent:
        Path(parent).chmod(0o755)  # munge wants a socket that everyone can reach
        state = Path(parent) / "slurm"
        env = dict(os.environ, SLURM_LOCAL_DIR=str(state), SLURM_LOCAL_PORT=str(20000 + 2 * (os.getpid() % 5000)))
        subprocess.run(["bash", SCRIPT, "start"], env=env, check=True, stdout=subprocess.DEVNULL)
        try:
            # Jobs would each compile the kernels for themselves.
            kernels = str(Path(parent) / "kernels")
            yield {
                "SLURM_CONF": str(state / "slurm.conf"),
                "PATH": f"{state / 'bin'}:{path}",
                "NUMBA_CACHE_DIR": kernels,
            }
        finally:
            subprocess.run(["bash", SCRIPT, "stop"], env=env, check=True)


@pytest.fixture
def cluster(project, slurm_env):
    project.env |= slurm_env
    return lambda *words: subprocess.check_output(words, env=project.env, text=True)


def test_an_array_and_its_aggregation_equal_a_local_sweep_even_when_a_run_fails(project, cluster):
    project.write("armed")
    grid = [*project.quick, "metrics=trouble", "metrics.mode=a,kill", "optimizer=sgd,dpsgd", "seed=0,1"]
    done = project.command("--multirun", "hydra/launcher=slurm", *SITE, *grid)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "4 runs finished, 4 failed, 0 not run" in done.stdout and "done here" not in done.stdout
    array, last = re.findall(r"Submitted .*?(\d+)", done.stdout)
    assert {path.parent.name for path in Path("study/slurm").glob("*/*.out")} == {f"{array}_0", f"{array}_1", last}
    assert "4 failed" in next(Path(f"study/slurm/{last}").glob("*.out")).read_text()
    dpfair.run([*grid, "out=local"], config_dir="conf")
    pd.testing.assert_frame_equal(project.results(), project.results("local"), atol=1e-5)


def test_the_script_returns_at_once_and_a_job_at_its_time_limit_goes_on(project, cluster):
    armed = project.write("armed")
    project.env["PYTHON"] = sys.executable
    grid = [*project.quick, "metrics=trouble", "metrics.mode=a,hang", "hydra.launcher.max_jobs=1"]
    job, last = re.findall(r"Submitted .*?(\d+)", cluster("bash", str(LAUNCH), *SITE, *grid))
    project.until(lambda: Store(Path("study")).finished())
    assert not Path("study/results.csv").exists()
    project.scored()
    cluster("scancel", "--signal=USR2", job)  # what SLURM sends shortly before the limit
    project.until(lambda: cluster("squeue", "-h", "-j", job, "-o", "%T").strip() == "PENDING")
    armed.unlink()
    cluster("scontrol", "update", f"jobid={job}", "StartTime=now")
    project.until(lambda: not cluster("squeue", "-h", "-j", last).strip())
    assert set(project.scored()) == {"hang"}
    assert "Restarts=1" in cluster("scontrol", "show", "job", job)
    assert list(project.results()["status"]) == ["ok"] * 4


def test_a_long_run_that_is_pre_empted_goes_on_from_its_checkpoint(project, cluster):
    project.write("armed")
    process = project.start("hydra/launcher=slurm", *SITE, *project.long, "compare=false")
    project.disarm_once_stalled()
    job = cluster("squeue", "-h", "--states=RUNNING", "-o", "%i").strip()
    cluster("sbatch", "--partition=urgent", "--cpus-per-task=2", "--wrap=true")
    project.until(lambda: cluster("squeue", "-h", "-j", job, "-o", "%T").strip() == "PENDING")
    cluster("scontrol", "update", f"jobid={job}", "StartTime=now")
    assert process.wait(120) == 0
    project.assert_long_run_went_on()


def test_the_example_extensions_run_from_inside_another_job(project, cluster):
    project.env |= {"SLURM_JOB_ID": "999", "SLURM_MEM_PER_CPU": "100", "SLURM_CPUS_PER_TASK": "64"}
    grid = ["experiment=soft", "optimizer=soft_clip", "seed=0", "optimizer.steps=5", "report=false", "out=my study"]
    site = ["hydra/launcher=slurm", "device=cpu", "hydra.launcher.max_jobs=1"]
    done = project.command("-m", "--config-dir", str(EXTENSION), *grid, *site)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "on cpu, cpu" in "".join(path.read_text() for path in Path("my study/slurm").glob("*/*.out"))
    dpfair.run([*grid, "out=local"], config_dir=EXTENSION)
    pd.testing.assert_frame_equal(project.results("my study"), project.results("local"), atol=1e-5)


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        (["hydra.launcher.partition=absent"], "invalid partition"),
        (["seed=range(9)", "hydra.launcher.job_minutes=1e-9"], "Invalid job array specification"),
    ],
)
def test_a_refusal_by_slurm_is_a_short_message(project, cluster, overrides, reason):
    done = project.command("-m", "hydra/launcher=slurm", *SITE, *project.quick, *overrides)
    assert done.returncode == 2 and reason in done.stderr and "max_jobs" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.fixture
def submitted(project, monkeypatch):
    """What would be sent to SLURM, with no SLURM."""
    arrays = []
    monkeypatch.setattr(slurm.shutil, "which", lambda name: name)
    monkeypatch.setattr(slurm.Launcher, "submit", lambda self, works: arrays.append((self.params, works)) or "7")

    def submit(*overrides):
        dpfair.run([*project.quick, "hydra/launcher=slurm", "hydra.launcher.wait=false", *overrides], config_dir="conf")
        return arrays

    return submit


def test_training_asks_for_a_gpu_and_aggregation_does_not(project, submitted):
    project.write(
        "conf/hydra/launcher/site.yaml", "defaults: [slurm]\npartition: gpu\naccount: 123\naggregate_partition: cpu"
    )
    (array, jobs), (after, _) = submitted("hydra/launcher=site", "seed=0,1")
    assert (array["gpus_per_node"], array["partition"], jobs[0].device) == (1, "gpu", "cuda")
    assert (after["gpus_per_node"], after["account"], after["partition"]) == (None, "123", "cpu")
    assert array["setup"] == ['export SRUN_CPUS_PER_TASK="$SLURM_CPUS_PER_TASK"']
    assert after["additional_parameters"] == {"requeue": True, "dependency": "afterany:7"}


def test_device_cpu_asks_for_no_gpu_and_max_jobs_caps_the_array(submitted):
    limits = ["hydra.launcher.job_minutes=1e-9", "hydra.launcher.max_jobs=7", "hydra.launcher.gres=gpu:a100:1"]
    (array, jobs), _ = submitted("device=cpu", "seed=range(600)", *limits)
    assert (array["gpus_per_node"], array["gres"], len(jobs)) == (None, None, 7)


def test_what_a_node_could_not_reach_is_refused(project, submitted, monkeypatch):
    mine = type("Mine", (Metrics,), {"__module__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "Mine", mine, raising=False)
    project.write("conf/metrics/mine.yaml", "_target_: __main__.Mine")
    with pytest.raises(UserError, match="file of its own"):
        submitted("metrics=mine")
    with pytest.raises(UserError, match="as a pattern"):
        submitted("out=top10%j")
    overrides = ["dataset.target=y", "dataset.groups=[sex]", "hydra/launcher=slurm", "hydra.launcher.wait=false"]
    with pytest.raises(UserError, match="would not find it"):
        dpfair.run(overrides, data=pd.DataFrame({"sex": ["f"], "y": ["a"]}))


def test_without_slurm_the_launcher_says_so(project, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UserError, match="needs SLURM's sbatch"):
        dpfair.run([*project.quick, "hydra/launcher=slurm"])
    assert not Path("study").exists()
