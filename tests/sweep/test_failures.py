import multiprocessing
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import psutil
import pytest
from nbclient import NotebookClient

import dpfair
from dpfair.sweep.store import Store

TROUBLE = ("--multirun", "--config-dir", "conf", "metrics=trouble")


def test_failures_stay_local_and_only_they_are_retried(project):
    armed = project.write("armed")
    command = (*TROUBLE, *project.quick, "metrics.mode=a,raise,b,kill,memory,c")
    done = project.command(*command)
    assert done.returncode == 1
    assert project.results().groupby("metrics.mode")["status"].agg(list).to_dict() == {
        **{mode: ["ok", "ok"] for mode in "abc"},
        **{mode: ["failed", "failed"] for mode in ("raise", "kill", "memory")},
    }
    named = dict(re.findall(r"failed: metrics.mode=(\w+)\n.*\n +traceback: (.*)", done.stdout))
    assert 'raise ZeroDivisionError("on purpose")' in Path(named["raise"]).read_text()
    assert "signal 9" in Path(named["kill"]).read_text()
    assert "MemoryError" in Path(named["memory"]).read_text()
    armed.unlink()
    project.scored()
    assert project.command(*command).returncode == 0
    assert set(project.scored()) == {"raise", "kill", "memory"}
    assert set(project.results()["status"]) == {"ok"}
    assert not list(Path("study/failures").iterdir())


def test_a_single_run_that_raises_is_a_failure_too(project):
    project.write("armed")
    study = dpfair.run([*project.quick, "metrics=trouble", "metrics.mode=raise"], config_dir="conf")
    assert list(study.missing["error"]) == ["ZeroDivisionError: on purpose"]
    assert study.results["accuracy"].isna().all()


def hanging_sweep(project):
    """Start a sweep, and wait until two of its runs are stored and a worker hangs in a third."""
    project.write("armed")
    command = (*TROUBLE, *project.quick, "metrics.mode=a,b,hang,c", "workers=2")
    process = project.start(*command)
    project.until(lambda: len(Store(Path("study")).finished()) == 2)
    return command, process, psutil.Process(process.pid).children()


def gone(processes):
    return all(not process.is_running() or process.status() == psutil.STATUS_ZOMBIE for process in processes)


def test_a_sweep_that_is_killed_outright_resumes_to_the_same_results(project):
    command, process, workers = hanging_sweep(project)
    process.kill()
    assert workers and project.until(lambda: gone(workers), 10)
    assert list(dpfair.load("study").missing["metrics.mode"]) == ["hang", "c"]
    Path("armed").unlink()
    project.scored()
    assert project.command(*command).returncode == 0
    assert set(project.scored()) == {"hang", "c"}
    dpfair.run([*command[3:], "out=calm"], config_dir="conf")
    pd.testing.assert_frame_equal(project.results(), project.results("calm"), atol=1e-5)


def test_a_long_run_that_is_killed_goes_on_from_its_checkpoint(project):
    project.write("armed")
    process = project.start("--config-dir", "conf", *project.long, "compare=false")
    project.disarm_once_stalled()
    process.kill()
    assert project.command("--config-dir", "conf", *project.long, "compare=false").returncode == 0
    project.assert_long_run_went_on()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_stops_quickly_and_says_how_to_resume(project, stop):
    _, process, workers = hanging_sweep(project)
    os.killpg(process.pid, stop)  # a terminal signals the workers too
    _, errors = process.communicate(timeout=10)
    assert process.returncode == 130 and gone(workers)
    assert "repeat the command" in errors and "metrics.mode=a,b,hang,c" in errors and "Traceback" not in errors
    assert list(dpfair.load("study").missing["status"]) == ["not run", "not run"]


def test_spawned_workers_find_a_users_class_from_a_script_with_no_guard(project):
    script = f"""
        import multiprocessing, dpfair, dpfair.sweep.pool

        dpfair.sweep.pool.FORKS = False
        study = dpfair.run({[*project.quick, "metrics=trouble", "seed=0,1", "workers=1"]}, config_dir="conf")
        print("finished", study.finished)
    """
    output = subprocess.check_output([sys.executable, project.write("script.py", script)], text=True)
    assert output.count("finished 2") == output.count("to train") == 1


def test_run_works_in_a_notebook(project):
    cell = f"import dpfair\ndpfair.run({[*project.quick, 'seed=0,1']})\ndpfair.load('study').results.shape[0]"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
    NotebookClient(notebook, timeout=120).execute()
    assert notebook.cells[0].outputs[-1].data["text/plain"] == "4"


def test_workers_inherit_the_compiled_kernels(project):
    project.write(
        "compiled.py",
        """
        import os, sys
        from dpfair.fairness.metrics import Metrics

        def loaded():
            return len(getattr(getattr(sys.modules.get("dpfair.engine.cpu.updates"), "adam", None), "signatures", ()))

        os.register_at_fork(after_in_child=lambda: at_fork.append(loaded()))
        at_fork = []

        class Compiled(Metrics):
            def extra(self, *arrays):
                return {"at_fork": at_fork[0], "at_end": loaded()}
        """,
    )
    project.write("conf/metrics/compiled.yaml", "_target_: compiled.Compiled")
    done = project.command("-m", "--config-dir", "conf", *project.quick, "metrics=compiled", "seed=0,1")
    assert done.returncode == 0, "the metric raises only in the comparison without privacy, which is not forked"
    assert list(project.results()["at_fork"]) == list(project.results()["at_end"]) == [1] * 4


def test_each_worker_has_one_thread(project):
    project.write(
        "threads.py",
        """
        from threadpoolctl import threadpool_info
        from dpfair.fairness.metrics import Metrics

        class Threads(Metrics):
            def extra(self, *arrays):
                return {"threads": max(library["num_threads"] for library in threadpool_info())}
        """,
    )
    project.write("conf/metrics/threads.yaml", "_target_: threads.Threads")
    study = dpfair.run([*project.quick, "metrics=threads", "seed=0,1"], config_dir="conf")
    assert set(study.results["threads"]) == {1}
    assert not multiprocessing.active_children()
