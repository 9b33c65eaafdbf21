"""Using a release: from Python, from the command line, damaged, and from an earlier version."""

import hashlib
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from sklearn.metrics import get_scorer, roc_auc_score
from table.people import command, people, saved

import dpfair
from dpfair.data.table import files
from dpfair.errors import UserError
from dpfair.publish.folder import FILES, MANIFEST

NEW = people(3_000, seed=1)
VERSION_1 = Path(__file__).parent / "version_1"


def by_hand(folder, frame):
    """The positive label's probability, from the format as docs/release.md describes it."""
    blocks = []
    for column in json.loads((folder / "encoding.json").read_bytes())["inputs"]:
        levels, cells = column["levels"], frame[column["levels"]["name"]]
        if levels["kind"] == "categories":
            known = [cells.str.lower() == value for value in levels["values"]]
        else:
            numbers = cells.dt.year + (cells.dt.day_of_year - 1) / 366 if column["dates"] else cells
            bounds = zip([-np.inf, *levels["edges"]], [*levels["edges"], np.inf], strict=True)
            known = [numbers.between(low, high, "left") for low, high in bounds]
        blocks += [*known, ~np.any(known, axis=0)]
    weights = safetensors.numpy.load_file(folder / "weights.safetensors")
    hidden = np.tanh(np.column_stack(blocks) @ weights["layer0"][:-1] + weights["layer0"][-1])
    logits = hidden @ weights["layer1"][:-1] + weights["layer1"][-1]
    return 1 / (1 + np.exp(logits[:, 0] - logits[:, 1]))


def test_probabilities_follow_from_the_documented_format(fair):
    np.testing.assert_allclose(fair.predict_proba(NEW)[:, 1], by_hand(fair.folder, NEW), atol=1e-4)


def test_a_release_of_format_version_1_still_opens():
    model, expected = dpfair.load_release(VERSION_1 / "release"), pd.read_csv(VERSION_1 / "expected.csv")
    assert model.predict(VERSION_1 / "expected.csv").tolist() == expected["prediction"].tolist()
    np.testing.assert_allclose(model.predict_proba(expected)[:, 1], expected["score"], atol=1e-4)


def test_thresholds_narrow_the_gap_on_new_people(fair):
    def gap(accepted):
        return abs(accepted[NEW["sex"] == "Male"].mean() - accepted[NEW["sex"] == "Female"].mean())

    assert gap(fair.predict(NEW) == "Yes") < 0.11 < 0.2 < gap(fair.predict_proba(NEW)[:, 1] > 0.5)


def test_scikit_learn_takes_it_for_a_classifier(fair):
    labels = NEW["approved"]
    assert fair.classes_.tolist() == ["No", "Yes"]
    assert fair.feature_names_in_.tolist() == ["age", "income", "job", "since", "sex"]
    assert get_scorer("accuracy")(fair, NEW, labels) == fair.score(NEW, labels) > 0.75
    assert get_scorer("roc_auc")(fair, NEW, labels) == roc_auc_score(labels, fair.predict_proba(NEW)[:, 1]) > 0.88


@pytest.mark.parametrize(("no", "yes"), [(0, 1), (True, False), (2.5, -1.0), ("007", "7b")])
def test_predictions_are_in_the_tables_own_labels_whichever_is_positive(release, no, yes):
    labels = NEW["approved"].map({"No": no, "Yes": yes})
    model = release(NEW.assign(approved=labels), f"dataset.positive='{no}'")
    assert model.classes_.tolist() == sorted([no, yes])
    assert model.predict(NEW).dtype.kind == labels.to_numpy().dtype.kind
    assert (model.predict(NEW) == labels).mean() > 0.75
    assert (model.classes_[model.predict_proba(NEW).argmax(axis=1)] == labels).mean() > 0.75


@pytest.mark.filterwarnings("ignore:The header is on line")
def test_a_row_gets_one_answer_in_any_format_order_or_company(fair, tmp_path):
    frame = NEW[:300]
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    untidy = frame.iloc[:, ::-1].to_csv(sep=";", decimal=",", date_format="%m/%d/%Y", index=False).upper()
    (tmp_path / "a.csv").write_bytes(f"\ufeffNew people\n{untidy}".encode())
    expected = fair.predict_proba(NEW)[:300]
    for name in ("a.parquet", "a.xlsx", "a.csv"):
        np.testing.assert_allclose(fair.predict_proba(tmp_path / name), expected, atol=1e-5)
    np.testing.assert_allclose(fair.predict_proba(frame[::-1]), expected[::-1], atol=1e-5)
    np.testing.assert_allclose(fair.predict_proba(frame[7:8]), expected[7:8], atol=1e-5)
    assert fair.predict(frame[:0]).shape == (0,)


def test_unseen_and_missing_values_get_a_prediction(fair):
    frame = NEW[:3].assign(job=["Pilot", None, "Diver"], income=[1e30, None, -5], sex=["X", None, "Male"])
    with pytest.warns(UserWarning) as caught:
        assert len(fair.predict(frame)) == 3
    assert "In 2 of 3 rows, the group is blank or not one of the release's" in str(caught[-1].message)


def test_a_missing_value_in_the_only_column_is_a_row(release, tmp_path):
    model = release(NEW[["sex", "income", "approved"]])
    assert len(model.predict(saved(pd.DataFrame({"income": [1.5, None, 2.5]}), tmp_path))) == 3


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (NEW.drop(columns=["job", "sex"]), "no column 'job', 'sex'"),
        (NEW.assign(since=45_000), "'since' as dates, but it holds values such as '45000'"),
        (NEW.assign(income="52 k"), "'income' as numbers, but it holds values such as '52 k'"),
        (NEW.to_numpy(), "Expected a pandas DataFrame"),
    ],
    ids=["missing columns", "serial dates", "units", "array"],
)
def test_a_table_that_the_model_cannot_read_is_refused(fair, new, message):
    with pytest.raises(UserError, match=message):
        fair.predict(new)


def test_ambiguous_dates_take_an_option(fair):
    frame = NEW[:200].assign(since=pd.Timestamp("2015-01-12"))
    unclear = frame.assign(since="12/01/2015")
    with pytest.warns(UserWarning, match="dates=day_first or dates=month_first"):
        fair.predict(unclear)
    np.testing.assert_array_equal(fair.predict_proba(unclear, dates="day_first"), fair.predict_proba(frame))


def test_predictions_stream_before_the_file_has_been_read(fair, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BATCH_CELLS", 5_000)
    path = saved(NEW, tmp_path)
    whole = fair.predict(path)
    with path.open("a") as file:
        file.write("a broken line\n")
    batches = fair.stream(path, files.Dialect(), print)
    streamed = np.concatenate([next(batches).predictions for _ in range(6)])
    assert np.array(fair.labels)[streamed].tolist() == whole.tolist() == fair.predict(NEW).tolist()
    with pytest.raises(UserError, match="Line 3002"):
        next(batches)


def test_the_command_prints_what_python_gives(fair, tmp_path):
    done = command("predict", fair.folder, saved(NEW, tmp_path), "--keep", "id")
    printed = pd.read_csv(io.StringIO(done.stdout))
    assert list(printed) == ["prediction", "score", "id"] and done.stderr == ""
    assert printed["prediction"].tolist() == fair.predict(NEW).tolist()
    assert printed["id"].tolist() == NEW["id"].tolist()
    np.testing.assert_allclose(printed["score"], fair.predict_proba(NEW)[:, 1], atol=1e-5)


@pytest.fixture
def copy(fair, tmp_path):
    return shutil.copytree(fair.folder, tmp_path / "copy")


@pytest.mark.parametrize("name", [*FILES, MANIFEST])
def test_a_changed_cut_or_missing_file_is_refused(copy, name):
    content = (copy / name).read_bytes()
    for damaged in (content[:-12] + bytes([content[-12] ^ 1]) + content[-11:], content[: len(content) // 2], b""):
        (copy / name).write_bytes(damaged)
        with pytest.raises(UserError, match="is damaged"):
            dpfair.load_release(copy)
    (copy / name).unlink()
    with pytest.raises(UserError, match=f"{name} is missing"):
        dpfair.load_release(copy)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("weights.safetensors", safetensors.numpy.save({"layer0": np.zeros((2, 2), np.float32)})),
        ("weights.safetensors", b"not weights"),
        ("mitigation.json", b'{"cuts": [[{"threshold": 0.5}]]}'),
        ("encoding.json", b"{}"),
    ],
    ids=range(4),
)
def test_files_that_do_not_belong_together_are_refused_despite_their_checksums(copy, name, content):
    manifest = json.loads((copy / MANIFEST).read_bytes())
    manifest["sha256"][name] = hashlib.sha256(content).hexdigest()
    (copy / name).write_bytes(content)
    (copy / MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(UserError, match="is damaged"):
        dpfair.load_release(copy)


def test_a_later_format_asks_for_an_upgrade(copy):
    (copy / MANIFEST).write_text('{"version": 2}')
    with pytest.raises(UserError, match="format version 2"):
        dpfair.load_release(copy)
