"""Studies of a table: splits, comparisons, mitigations and the report."""

import csv
import os
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from table.people import ROLES, SHORT, command, fold_of, people, saved, table

import dpfair

FRAME = people(4_000)


def study(frame, folder, *overrides):
    return dpfair.run([*ROLES, *SHORT, "workers=1", f"out={folder / 'study'}", *overrides], data=frame)


def on_test(rows):
    return rows[rows["split"] == "test"]


def test_a_frame_gives_its_files_result_and_leaves_no_copy(tmp_path):
    from_frame = study(FRAME.set_index("sex"), tmp_path).results
    from_file = dpfair.run(table(saved(FRAME, tmp_path), f"out={tmp_path / 'file'}", "workers=1")).results
    assert from_frame["auc_roc"].tolist() == from_file["auc_roc"].tolist()
    assert (from_file["accuracy"] > 0.8).all()
    assert from_file["epsilon_spent"].between(4.95, 5).all()
    assert not list(Path(os.environ["DPFAIR_CACHE"]).rglob("*.parquet"))


def test_an_edited_file_is_read_again(tmp_path):
    overrides = table(saved(FRAME, tmp_path), f"out={tmp_path / 'study'}", "workers=1")
    assert on_test(dpfair.run(overrides).results)["rows"].item() == 800
    saved(FRAME[:3_000], tmp_path)
    assert on_test(dpfair.run(overrides).results)["rows"].item() == 600


def test_the_encoding_reads_only_the_training_rows(tmp_path):
    fold = fold_of(saved(FRAME, tmp_path))
    changed = FRAME.copy()
    changed.loc[[*fold.validation, *fold.test], ["job", "income"]] = "Pilot", 1e9
    again = fold_of(saved(changed, tmp_path, "changed.csv"))
    np.testing.assert_array_equal(again.data.features.dense(fold.train), fold.data.features.dense(fold.train))


def test_a_persons_rows_stay_in_one_split_and_count_once(tmp_path):
    frame = FRAME.assign(id=FRAME.index // 2)
    trainee = fold_of(saved(frame, tmp_path), "dataset.person=id").train[:1]
    frame = pd.concat([frame, *[frame.loc[trainee].assign(job="Pilot")] * 600], ignore_index=True)
    fold = fold_of(saved(frame, tmp_path), "dataset.person=id")
    splits = [set(frame["id"][rows]) for rows in (fold.train, fold.validation, fold.test)]
    assert sum(map(len, splits)) == len(set.union(*splits)) == 2_000
    assert np.isin(frame.index[-600:], fold.train).all()
    jobs = fold.data.features.columns[:, 2]
    assert jobs[-1] == jobs.min() + 3, "one person's job must be 'other', after the three common ones"
    results = study(frame, tmp_path, "dataset.person=id").results
    assert results["sample_rate"][0] == pytest.approx(256 / len(splits[0]))


def test_ids_that_count_as_one_person_are_reported(tmp_path):
    frame = FRAME.assign(id=["aB3", "Ab3", "007", "7", *FRAME["id"][4:]])
    assert any("joins 2 of them" in notice for notice in fold_of(saved(frame, tmp_path), "dataset.person=id").notices)


def test_runs_that_miss_rare_groups_and_labels_are_still_judged_on_them(tmp_path):
    frame = FRAME.copy()
    frame.loc[:79, "sex"], frame.loc[80:159, "approved"] = "Other", "Deferred"
    done = study(frame, tmp_path, "optimizer=sgd,dpsgd", "privacy.epsilon=1")
    groups = on_test(done.groups)
    exact, private = (groups[groups["optimizer"] == name].set_index("group") for name in ("sgd", "dpsgd"))
    assert list(private.index) == ["all", "Female", "Male", "Other", "Deferred", "No", "Yes"]
    assert private["rows"].tolist() == exact["rows"].tolist()
    assert private["rows"]["all"] == 800
    assert private["true_positive_rate"]["Deferred"] == 0
    assert private["true_positive_rate"][["No", "Yes"]].min() > 0.7
    assert any("too small for a run to learn that they exist: Other." in notice for notice in done.notices)


def test_learnt_bands_do_not_change_the_reported_ones(tmp_path):
    groups = study(FRAME[:1_500], tmp_path, "dataset.groups=[income]", "privacy.epsilon=2", "seed=range(6)").groups
    assert len(set(on_test(groups).groupby("seed")["group"].agg(tuple))) == 1


def test_a_few_stray_labels_do_not_make_a_third_class(tmp_path):
    frame = FRAME.copy()
    frame.loc[:11, "approved"] = "Pending"
    fold = fold_of(saved(frame, tmp_path), "optimizer=sgd", "fairness=thresholds")
    assert fold.data.class_names == fold.truth.data.class_names == ("No", "Yes")
    assert "Left out 12 rows whose label is too rare, or is not declared." in fold.notices


def test_every_mitigation_narrows_the_gap(tmp_path):
    mitigations = "fairness=none,thresholds,reject_option,rate_constraint,reweighing"
    results = study(FRAME, tmp_path, mitigations, "dataset.group_features=true", "optimizer.steps=300").results
    gaps = results.groupby("fairness")["acceptance_rate_difference"].mean()
    assert gaps["none"] > 0.2
    assert (gaps[["thresholds", "reject_option", "rate_constraint"]] < 0.08).all()
    assert gaps["reweighing"] < gaps["none"] - 0.05  # it has no bound to meet
    assert (results["accuracy"] > 0.75).all()


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_names_and_values_stay_text_in_the_report_latex_and_csv(tmp_path):
    names = ["<script id=planted>", "=1+1", "50%_a&b"]
    frame = FRAME.assign(sex=np.resize(names, len(FRAME))).replace({"Yes": "@SUM(1)", "No": "<b id=planted>"})
    frame = frame.rename(columns={"approved": "<i id=planted>", "note": "<u id=planted>"})
    out = tmp_path / "study"
    roles = "dataset.target='<i id=planted>'", "dataset.positive='@SUM(1)'"
    dpfair.run(table(saved(frame, tmp_path), *roles, "optimizer=sgd,dpsgd", "workers=1", f"out={out}"))
    done = command("aggregate", out)
    assert done.returncode == 0, done.stderr
    page = Page((out / "report.html").read_text(encoding="utf-8"))
    assert all(name in page.text for name in names)
    assert all(attributes.get("id") != "planted" for _, attributes in page.tags)
    latex = "".join(path.read_text(encoding="utf-8") for path in out.rglob("*.tex"))
    assert r"50\%\_a\&b" in latex and "50%" not in latex
    rows = [row for path in out.rglob("*.csv") for row in csv.reader(path.read_text(encoding="utf-8-sig").splitlines())]
    cells = {cell for row in rows for cell in row}
    assert {"'=1+1", "'@SUM(1)"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]
    assert set(names) < set(dpfair.load(out).groups["group"])


@pytest.mark.parametrize("name", ["customer_id", "Patient #", "Kunde"])
@pytest.mark.parametrize("form", [int, "P-{}".format])
def test_a_column_that_ties_rows_to_people_is_pointed_out_whatever_its_name(name, form, tmp_path):
    visits = FRAME.drop(columns=["id", "note"]).assign(**{name: FRAME.index // 3})
    visits["sex"] = FRAME["sex"].to_numpy()[visits[name]]
    path = saved(visits.assign(**{name: visits[name].map(form)}), tmp_path)
    (notice,) = (notice for notice in fold_of(path).notices if "dataset.person" in notice)
    assert repr(name) in notice
    quoted = f"dataset.person='{name}'"
    assert not any("dataset.person" in notice for notice in fold_of(path, quoted).notices)
