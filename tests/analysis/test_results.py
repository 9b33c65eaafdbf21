import gzip

import pandas as pd
import pytest
from analysis.synthetic import grid, setting

import dpfair
from dpfair.analysis import Analysis
from dpfair.sweep.study import Study
from results import pages
from results.export import EXPERIMENTS, export
from results.refresh import DOCS, RESULTS, filled


def test_an_export_gives_the_same_answers_and_leaves_out_half_trained_settings(tmp_path):
    builder = grid(experiment="demelius", optimizer__tiny=1e-9)
    whole = Analysis(*builder.frames())
    builder.add(setting(lr=7, experiment="demelius"), folds=[0, 1])
    export(Study(tmp_path, *builder.frames()), tmp_path)
    study = dpfair.load(tmp_path / "demelius")
    exported = Analysis(study.results, study.groups)
    assert set(study.results["optimizer.tiny"]) == {1e-9}
    assert exported.summary() == whole.summary()
    for name in ("groups", "table_01", "table_04"):
        assert exported.table(name).cells == whole.table(name).cells


def test_only_the_text_between_markers_is_rewritten():
    page = "a\n<!-- table: t -->\nold\n<!-- end -->\nb\n"
    expected = "a\n<!-- table: t -->\n\n| n | x |\n|---|---|\n| 1 | 0.5000 |\n\n<!-- end -->\nb\n"
    assert filled(page, {"t": pd.DataFrame({"n": [1], "x": [0.5]})}) == expected


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_the_docs_show_the_shipped_results(name):
    page = (DOCS / f"{name}.md").read_text(encoding="utf-8")
    tables = pages.PAGES[name][0](pages.analysis_of(RESULTS / name))
    assert all(f"<!-- table: {table} -->" in page for table in tables)
    assert filled(page, tables) == page, "run python -m results.refresh"


def test_the_shipped_results_are_small_and_name_no_files():
    assert sum(path.stat().st_size for path in RESULTS.glob("demelius/*.csv.gz")) < 3e6
    for path in RESULTS.glob("*/*.csv.gz"):
        assert b",/" not in gzip.decompress(path.read_bytes())
