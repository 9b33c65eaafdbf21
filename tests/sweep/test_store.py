import errno
import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import dpfair
from dpfair.errors import UserError
from dpfair.sweep import manifest, store, study
from dpfair.text import read_csv

SCALED = """
    from dpfair.fairness.metrics import Metrics

    class Scaled(Metrics):
        def extra(self, labels, predictions, probabilities):
            from helpers.constants import FACTOR
            return {"factor": FACTOR}
"""


def run(project, *overrides):
    return dpfair.run([*project.quick, *overrides], config_dir="conf")


def test_a_repeat_trains_nothing_and_a_wider_grid_only_the_new(project):
    first = run(project, "metrics=trouble", "metrics.mode=a,b")
    assert set(project.scored()) == {"a", "b"}
    pd.testing.assert_frame_equal(
        run(project, "metrics=trouble", "metrics.mode=a,b", "workers=1").results, first.results
    )
    assert project.scored() == {}
    run(project, "metrics=trouble", "metrics.mode=b,c")
    assert set(project.scored()) == {"c"}
    assert list(project.results()["metrics.mode"]) == ["b", "b", "c", "c"]
    assert sorted(dpfair.load("study").results["metrics.mode"]) == list("aabbcc")


def test_the_tables_equal_their_csv_files(project):
    made = run(project, "optimizer=sgd,dpsgd", "folds=2")
    for name in ("results", "groups"):
        pd.testing.assert_frame_equal(getattr(made, name), read_csv(Path(f"study/{name}.csv")), check_dtype=False)
    plain = made.results[made.results["optimizer"] == "sgd"]
    assert plain[["privacy", "privacy.epsilon", "optimizer.clip", "epsilon_spent"]].isna().all(axis=None)
    assert list(plain["split"]) == ["validation", "test"] * 2
    assert set(made.results["model.hidden"]) == {"[4]"}


def test_the_number_of_workers_changes_nothing(project):
    grid = ["optimizer=sgd,dpsgd", "optimizer.lr=0.01,0.02", "seed=0,1"]
    one, three = run(project, *grid, "workers=1"), run(project, *grid, "workers=3", "out=other")
    pd.testing.assert_frame_equal(one.results, three.results, atol=1e-5)
    alone = run(project, "optimizer.lr=0.02", "seed=1", "out=alone").results
    assert list(alone["auc_roc"]) == pytest.approx(list(one.results["auc_roc"][-2:]), abs=1e-5)


def test_an_edit_to_a_module_that_an_extension_imports_outdates_its_results(project):
    project.write("scaled.py", SCALED)
    project.write("helpers/__init__.py")
    project.write("conf/metrics/scaled.yaml", "_target_: scaled.Scaled")
    project.write("helpers/constants.py", "FACTOR = 1")
    assert set(run(project, "metrics=scaled").results["factor"]) == {1}
    run(project)
    project.write("helpers/constants.py", "FACTOR = 2")
    assert "factor" not in dpfair.load("study").results
    assert set(run(project, "metrics=scaled").results["factor"]) == {2}
    shutil.rmtree("helpers")
    loaded = dpfair.load("study")
    assert list(loaded.results["factor"].dropna()) == [2, 2]
    assert "source of metrics=scaled has changed" in loaded.notices[0]
    project.write("helpers/__init__.py")
    project.write("helpers/constants.py", "FACTOR = 1")
    before = set(Path("study/store/runs").iterdir())
    assert set(run(project, "metrics=scaled").results["factor"]) == {1}
    assert set(Path("study/store/runs").iterdir()) == before


def test_changed_data_outdates_results_and_missing_data_does_not(project):
    def loans(rows):
        lines = [f"{index % 50},{'fm'[index % 2]},{['no', 'yes'][index % 3 == 0]}" for index in range(rows)]
        return project.write("my loans.csv", "\n".join(["age,sex,default", *lines]))

    table = ["dataset=table", "dataset.path=my loans.csv", "dataset.target=default", "dataset.positive=yes"]
    table += ["dataset.groups=[sex]", "optimizer=sgd"]
    loans(600)
    before = run(project, *table).results["train_rows"][0]
    file = loans(900)
    with pytest.raises(UserError, match=r"outdated, since my loans\.csv has changed"):
        dpfair.load("study")
    after = run(project, *table).results["train_rows"][0]
    file.unlink()
    assert list(dpfair.load("study").results["train_rows"]) == [after, after] != [before, before]


def test_another_engine_version_outdates_results(project, monkeypatch):
    run(project, "metrics=trouble", "metrics.mode=a,b")
    project.scored()
    with monkeypatch.context() as patch:
        for module in (manifest, study):
            patch.setattr(module, "ENGINE_VERSION", module.ENGINE_VERSION + 1)
        run(project, "metrics=trouble", "metrics.mode=a")
        assert set(project.scored()) == {"a"}
        assert list(dpfair.load("study").results["metrics.mode"]) == ["a", "a"]
    with pytest.raises(UserError, match="newer dpfair"):
        dpfair.load("study")


def test_a_newer_format_is_refused(project):
    run(project)
    Path("study/store/runs/next.jsonl.gz").write_bytes(gzip.compress(b'{"format": 2}\n'))
    for attempt in (lambda: dpfair.load("study"), lambda: run(project)):
        with pytest.raises(UserError, match="format 2"):
            attempt()


def test_a_damaged_file_is_trained_again(project):
    first = run(project)
    (file,) = Path("study/store/runs").iterdir()
    file.write_bytes(file.read_bytes()[:-20])
    loaded = dpfair.load("study")
    assert list(loaded.missing["status"]) == ["not run"] and "damaged" in loaded.notices[0]
    pd.testing.assert_frame_equal(run(project).results, first.results)


def test_a_full_disk_costs_no_result(project, monkeypatch):
    write = Path.write_bytes

    def no_room(path, content):
        if path.parent == Path("study/store/runs"):
            write(path, content[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", no_room)
        patch.setattr(store.tempfile, "tempdir", str(project.folder))
        with pytest.raises(UserError, match=r"2 results could not be saved.*No space left.*safe in"):
            run(project, "metrics=trouble", "metrics.mode=a,b")
    assert not list(Path("study/store/runs").iterdir())
    (rescued,) = project.folder.glob("dpfair-rescue-*/store/runs/*")
    shutil.move(rescued, "study/store/runs")
    project.scored()
    assert run(project, "metrics=trouble", "metrics.mode=a,b").finished == 2
    assert project.scored() == {}


def test_a_file_that_is_not_ours_is_never_replaced(project):
    mine = project.write("study/results.csv", "mine")
    with pytest.raises(UserError, match="would be replaced"):
        run(project)
    with pytest.raises(UserError, match="is a file"):
        run(project, "out=study/results.csv/inside")
    assert mine.read_text() == "mine"


def test_only_a_studys_own_checkpoints_are_cleared(project):
    mine = [project.write(f"study/{folder}/best.npz", "mine") for folder in ("checkpoints", "store/checkpoints")]
    stale = project.write(f"study/store/checkpoints/{'0' * 24}.npz")
    run(project)
    assert all(path.exists() for path in mine) and not stale.exists()


def test_a_path_and_many_overrides_give_a_short_folder(project):
    rows = [f"{index % 5},{'fm'[index % 2]},{index % 3 == 0}" for index in range(600)]
    file = project.write(f"deep/er/{'größe ' * 30}.csv", "\n".join(["age,sex,größe", *rows]))
    table = ["dataset=table", f"dataset.path={file}", "dataset.target=größe", "dataset.positive=true"]
    study = dpfair.run([*project.quick[:-1], *table, "dataset.groups=[sex]", "optimizer=sgd"])
    assert study.finished == 1 and study.folder.parent == Path("outputs") and len(study.folder.name) <= 60


def test_a_bad_setting_stops_a_sweep_before_anything_is_written(project):
    with pytest.raises(UserError, match=r"(?s)count_noise.*The setting: optimizer.count_noise=0.01"):
        run(project, "optimizer=dpsgd_global_adapt", "optimizer.count_noise=50,0.01")
    assert not Path("study").exists()


def test_studies_and_exported_folders_join_without_duplicates(project):
    run(project, "seed=0,1")
    run(project, "seed=1,2", "out=other")
    project.write("shipped/results.csv.gz").write_bytes(gzip.compress(Path("other/results.csv").read_bytes()))
    assert dpfair.load("shipped").finished == 2 and dpfair.load("shipped").groups.empty
    for second in ("other", "shipped"):
        assert sorted(dpfair.load("study", second).results["seed"]) == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("folder", "message"),
    [("absent", "does not exist"), ("conf", "is not a study"), ("other", "no column"), (".", "These are: study")],
)
def test_loading_what_is_no_study(project, folder, message):
    project.write("other/results.csv", "a,b\n1,2\n")
    project.write("study/store/commands/empty")
    with pytest.raises(UserError, match=message):
        dpfair.load(folder)


def test_loading_imports_neither_the_engine_nor_hydra(project):
    run(project)
    code = "import sys, dpfair; dpfair.load('study'); print({'torch', 'numba', 'hydra'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
