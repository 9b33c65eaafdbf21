"""ACSEmployment, on generated files in the Census Bureau's format."""

import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from sklearn.model_selection import train_test_split

from dpfair.data.builtin.sources import cache_dir
from dpfair.data.dataset import FoldRequest
from dpfair.errors import UserError

LARGEST_CODES = {"MAR": 5, "ESP": 8, "CIT": 5, "MIG": 3, "MIL": 4, "ANC": 4, "DREM": 2, "RAC1P": 9, "ESR": 6}
BINARY = ["DIS", "NATIVITY", "DEAR", "DEYE", "SEX"]


def survey(year=2018, rows=300):
    """Cells as text: some codes are padded with zeros, and a question that does not apply is blank."""
    random = np.random.default_rng(year)
    frame = pd.DataFrame({"RT": "P", "SERIALNO": [f"{year}HU{row:07}" for row in range(rows)]})
    for name, largest in {**LARGEST_CODES, **dict.fromkeys(BINARY, 2), "AGEP": 94}.items():
        frame[name] = random.integers(1, largest + 1, rows).astype(str)
    name, low, high = ("RELP", 0, 18) if year < 2019 else ("RELSHIPP", 20, 39)
    frame[name] = [f"{code:02}" for code in random.integers(low, high, rows)]
    frame["SCHL"] = [f"{code:02}" for code in random.integers(1, 25, rows)]
    frame.loc[::7, ["SCHL", "MIL", "DREM", "ESR", "ESP", "MIG"]] = ""
    return frame


def zipped(frame, member):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ACS_PUMS_README.pdf", "%PDF")
        archive.writestr(member, frame.to_csv(index=False))
    return buffer.getvalue()


def first_fold(dataset, data_dir=None):
    return dataset.fold(FoldRequest(data_dir, 0, 5, 0, None))


@pytest.mark.parametrize("encoding", ["default", "demelius"])
@pytest.mark.parametrize(("year", "member"), [(2015, "ss15pak.csv"), (2018, "psam_p02.csv"), (2019, "psam_p02.csv")])
def test_any_year_downloads_with_every_row(builtin, mirror, year, member, encoding):
    frame = survey(year)
    mirror.files[f"acs/{year}/1-Year/csv_pak.zip"] = zipped(frame, member)
    fold = first_fold(builtin("acs_employment", state="ak", year=year, encoding=encoding))
    employed = (frame["ESR"] == "1").to_numpy()
    np.testing.assert_array_equal(fold.data.labels, employed)
    sighted = np.array(fold.data.group_names)[fold.data.groups] == "No vision difficulty"
    np.testing.assert_array_equal(sighted, frame["DEYE"] == "2")
    _, test = train_test_split(np.arange(300), test_size=0.3, random_state=0, stratify=employed)
    np.testing.assert_array_equal(fold.test, test)
    assert fold.data.features.columns.shape[1] == {"default": 15, "demelius": 16}[encoding]


def test_demelius_encoding(builtin, tmp_path):
    survey().to_csv(tmp_path / "a.csv", index=False)
    frame = pd.read_csv(tmp_path / "a.csv").fillna(0)
    others = ["SCHL", "RELP", *(name for name in LARGEST_CODES if name != "ESR")]
    age = (frame["AGEP"] - frame["AGEP"].mean()) / np.std(frame["AGEP"])
    expected = np.column_stack([age, frame[BINARY] - 1, pd.get_dummies(frame[others], columns=others)])
    data = first_fold(builtin("acs_employment", path=str(tmp_path / "a.csv"), encoding="demelius")).data
    np.testing.assert_allclose(data.features.dense(), expected.astype(float), atol=1e-6)


def test_a_release_gets_the_files_own_columns_and_codes(builtin, tmp_path):
    frame = survey(2021)
    frame.to_csv(tmp_path / "a.csv", index=False)
    data, encoding, columns = builtin("acs_employment", path=str(tmp_path / "a.csv"), groups="sex").whole(None)
    assert [column.name for column in columns] == ["SEX"]
    assert np.array(columns[0].values)[data.groups].tolist() == frame["SEX"].tolist()
    cells = [frame[c.name].replace("", "nan").to_numpy() for c in encoding.columns]
    again = encoding.features([column.codes(text) for column, text in zip(encoding.columns, cells, strict=True)])
    np.testing.assert_array_equal(again.columns, data.features.columns)


@pytest.mark.parametrize("body", [b"<html>Not here</html>", zipped(survey(), "psam_p51.csv")[:-500]], ids=len)
def test_a_bad_archive_is_not_kept(builtin, mirror, body):
    mirror.files["acs/2018/1-Year/csv_pva.zip"] = body
    with pytest.raises(UserError, match="discarded"):
        builtin("acs_employment").fingerprint(None)
    assert not list(cache_dir().rglob("*.zip"))


@pytest.mark.parametrize(("year", "name"), [(2016, "ss16pva.csv"), (2018, "psam_p51.csv.gz")])
def test_data_dir_may_hold_the_unzipped_survey(builtin, tmp_path, year, name):
    (tmp_path / f"acs/{year}/1-Year").mkdir(parents=True)
    survey(year).to_csv(tmp_path / f"acs/{year}/1-Year" / name, index=False)
    assert len(first_fold(builtin("acs_employment", year=year), tmp_path).data.labels) == 300


def test_a_file_of_unknown_origin_is_never_taken_for_a_state(builtin, mirror, tmp_path):
    sample = tmp_path / "acs" / "sample.csv.gz"
    sample.parent.mkdir()
    survey().to_csv(sample, index=False)
    with pytest.raises(UserError, match=re.escape(f"dataset.path={sample}")):
        builtin("acs_employment").fingerprint(tmp_path)
    dataset = builtin("acs_employment", path=str(sample))
    assert (dataset.state, dataset.year) == (None, None)
    assert len(first_fold(dataset, tmp_path).data.labels) == 300
    assert mirror.requests == []


def test_the_fingerprint_follows_the_content_not_the_spelling(builtin, tmp_path):
    frame, path = survey(), tmp_path / "a.csv"
    dataset = builtin("acs_employment", path=str(path))
    frame.to_csv(path, index=False)
    clean = dataset.fingerprint(None)
    resaved = frame.iloc[:, ::-1].rename(columns=str.lower).to_csv(index=False, lineterminator="\r\n")
    path.write_bytes(f"{resaved}\r\n,,,\r\n".encode("utf-8-sig"))
    assert dataset.fingerprint(None) == clean
    frame.assign(AGEP="40").to_csv(path, index=False)
    assert dataset.fingerprint(None) != clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (survey().drop(columns=["DEYE", "RELP"]).to_csv(index=False), "DEYE, RELP or RELSHIPP"),
        (survey().to_csv(index=False, sep=";"), "separated by commas"),
        (survey().assign(SEX="Male").to_csv(index=False), "numeric codes"),
        (survey().assign(ESR="6").to_csv(index=False), "some with ESR 1"),
        (survey().head(0).to_csv(index=False), "at least 20 rows"),
        ("", "Cannot read"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_explained(builtin, tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        builtin("acs_employment", path=str(tmp_path / "a.csv")).fingerprint(None)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"year": 2020}, "2014 to 2019, and 2021"),
        ({"year": 2009}, "2014 to 2019, and 2021"),
        ({"state": "Virginia"}, "VA"),
        ({"state": None}, "dataset.path"),
    ],
)
def test_a_survey_that_does_not_exist_is_refused(builtin, overrides, message):
    with pytest.raises(ValidationError, match=message):
        builtin("acs_employment", **overrides)
