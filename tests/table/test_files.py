"""A table as people save it gives the clean file's result, or a message that names the cause."""

import gzip
import unicodedata

import numpy as np
import pandas as pd
import pytest
from table.people import fold_of, people, saved

from dpfair.data.table import sheet
from dpfair.data.table.files import Dialect
from dpfair.data.table.sheet import read_sheet
from dpfair.errors import UserError

FRAME = people(1_000)


def csv(frame=FRAME, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def amounts(form):
    return FRAME.assign(income=FRAME["income"].map(form, na_action="ignore"))


def with_line(line, at=10):
    lines = csv().splitlines(keepends=True)
    return "".join([*lines[:at], line, *lines[at:]])


TEXTS = {
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "thousands points": csv(amounts(lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", ".,"))), sep=";"),
    "currency": csv(amounts("${:,.2f}".format)),
    "tabs": csv(sep="\t"),
    "bars": csv(sep="|"),
    "byte-order mark and quotes": "\ufeff" + csv(quoting=1),
    "windows line ends": csv().replace("\n", "\r\n"),
    "old mac line ends": csv().replace("\n", "\r"),
    "title": "Applications\nExported on 31.01.2024\n\n" + csv(),
    "title that mentions the columns": "Loans approved by sex, 2024\n" + csv(sep=";"),
    "separator line": "sep=;\n" + csv(sep=";"),
    "empty rows": with_line("\n  \n,,,,,,,\n") + "\n\n",
    "repeated header": with_line(csv().partition("\n")[0] + "\n"),
    "totals": csv() + "Total,,,,123456789.5,,,\n",
    "trailing separators": csv().replace("\n", ",\n"),
    "spaces": csv().replace(",", " , "),
    "capitals": csv().upper(),
    "decomposed accents": unicodedata.normalize("NFD", csv()),
    "column order": csv(FRAME.iloc[:, ::-1]),
    "row numbers": FRAME.to_csv(),
    "missing values spelt out": csv(na_rep="#N/A"),
    "day first": csv(date_format="%d/%m/%Y"),
    "month first": csv(date_format="%m/%d/%Y"),
    "line breaks in a cell": csv(FRAME.assign(note=FRAME["note"] + '\n"a;b;c", d')),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return fold_of(saved(FRAME, tmp_path_factory.mktemp("clean")))


def assert_same(fold, clean):
    rows = np.concatenate([clean.train, clean.validation, clean.test])
    assert len(rows) == len(FRAME)
    np.testing.assert_array_equal(np.concatenate([fold.train, fold.validation, fold.test]), rows)
    np.testing.assert_array_equal(fold.data.features.dense(rows), clean.data.features.dense(rows))
    np.testing.assert_array_equal(fold.data.labels[rows], (FRAME["approved"] == "Yes")[rows])
    np.testing.assert_array_equal(fold.data.groups[rows], (FRAME["sex"] == "Male")[rows])


@pytest.mark.parametrize("kind", TEXTS)
def test_text_files(kind, clean, tmp_path):
    (tmp_path / "a.csv").write_bytes(TEXTS[kind].encode())
    assert_same(fold_of(tmp_path / "a.csv"), clean)


def workbook(path, **sheets):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
    return path


def test_parquet_excel_and_gzip(clean, tmp_path):
    FRAME.astype({"job": "category", "age": "Int16"}).to_parquet(tmp_path / "a.parquet")
    workbook(tmp_path / "a.XLSX", Notes=pd.DataFrame({"About": ["made up"]}), Data=FRAME)
    (tmp_path / "a.tsv.gz").write_bytes(gzip.compress(csv(sep="\t").encode()))
    for name in ("a.parquet", "a.XLSX", "a.tsv.gz"):
        assert_same(fold_of(tmp_path / name), clean)


@pytest.mark.parametrize("charset", ["cp1252", "utf-16"])
def test_another_character_set_must_be_named(charset, clean, tmp_path):
    (tmp_path / "a.txt").write_bytes(csv().encode(charset))
    with pytest.raises(UserError, match=f"dataset.charset={charset}"):
        fold_of(tmp_path / "a.txt")
    assert_same(fold_of(tmp_path / "a.txt", f"dataset.charset={charset}"), clean)


def test_two_sheets_with_the_columns_must_be_chosen_between(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Old=FRAME[:5], New=FRAME[:7])
    with pytest.raises(UserError, match=r"'Old', 'New'.*dataset.sheet=NAME"):
        read_sheet(path, ["sex"], Dialect())
    assert read_sheet(path, ["sex"], Dialect(sheet="new")).rows == 7


def test_an_ambiguous_decimal_mark_must_be_named(tmp_path):
    (tmp_path / "a.csv").write_text("a;b\n1.234;x\n")
    with pytest.raises(UserError, match=r"'a' holds '1.234'.*dataset.decimal=comma"):
        read_sheet(tmp_path / "a.csv", ["a"], Dialect())
    assert read_sheet(tmp_path / "a.csv", ["a"], Dialect(decimal="comma"))["a"].numbers.tolist() == [1234]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "table is empty"),
        (csv(FRAME[:0]), "header but no rows"),
        (csv(header=False), "no column 'approved', 'sex'.*add a line of column names"),
        (csv().replace("approved", "aproved"), "did you mean 'aproved'"),
        (csv().replace("note", "Age"), "2 columns are called 'age'"),
        (with_line("1,Male,40\n"), "Line 11 .* has 3 cells, but the header has 8"),
        (with_line("1,Male,40,Cook, head,1,,,Yes\n"), "Line 11 .* has 9 cells"),
        (with_line('1,Male,40,"Cook,1,,,Yes\n'), "Line 11 .* quotation mark"),
        (csv(FRAME.assign(approved="")), "'approved' is blank in every row"),
        (csv(FRAME[["sex", "approved"]]), "no column to predict from"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file_gets_its_cause(content, message, tmp_path):
    (tmp_path / "a.csv").write_bytes(content.encode())
    with pytest.raises(UserError, match=message):
        fold_of(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz"])
def test_a_file_that_is_not_what_its_name_says(name, tmp_path):
    (tmp_path / name).write_bytes(csv().encode())
    with pytest.raises(UserError, match="Cannot read"):
        fold_of(tmp_path / name)


def test_a_person_never_becomes_the_public_header(tmp_path):
    (tmp_path / "a.csv").write_bytes(csv(header=False).encode())
    with pytest.raises(UserError, match="header seems to be a row of data"):
        fold_of(tmp_path / "a.csv", "dataset.target=Yes", "dataset.groups=[Male]")


def test_every_row_and_cell_that_is_not_used_is_counted(tmp_path):
    frame = FRAME.astype(object)
    frame.loc[:2, "approved"], frame.loc[3, "approved"], frame.loc[4:5, "sex"] = None, "Maybe", None
    frame.loc[6, "sex"], frame.loc[7, "age"] = "X", "about 40"
    frame["since"], frame["weight"] = "03/04/2020", [f"{50 + row / 10:.1f} kg" for row in range(len(frame))]
    (tmp_path / "a.csv").write_bytes(("Title\n" + csv(frame) + "\n").encode())
    notices = "\n".join(fold_of(tmp_path / "a.csv").notices)
    for expected in [
        "header is on line 2",
        "were skipped: 1.",
        "3 rows where 'approved' is blank",
        "1 row whose label is too rare",
        "group is blank in 2 rows",
        "too rare, or is not declared, in 1 row,",
        "In 1 of 1,000 rows, column 'age' holds no number, such as 'about 40'",
        "In 1,000 of 1,000 rows, the date in column 'since' could be day first or month first",
        "'weight' is read as text, since it holds units, as in '50.0 kg'",
    ]:
        assert expected in notices


def test_too_many_rows_are_refused_before_any_is_parsed(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"a,b\n" + b"1,2\n" * 200 + b"unreadable\n" * sheet.MAX_ROWS)
    with pytest.raises(UserError, match="more than 10,000,000 rows"):
        read_sheet(tmp_path / "a.csv", ["a"], Dialect())


def test_the_limits_hold_in_every_format(tmp_path, monkeypatch):
    with pytest.raises(UserError, match=r"2,001 columns. The limit is 2,000"):
        read_sheet(pd.DataFrame(np.zeros((1, 2_001))), ["0"], Dialect())
    monkeypatch.setattr(sheet, "MAX_CELLS", 8 * 50)
    FRAME[:51].to_parquet(tmp_path / "a.parquet")
    for source in (FRAME[:51], tmp_path / "a.parquet", saved(FRAME[:51], tmp_path, "a.csv.gz")):
        with pytest.raises(UserError, match="more than 50 rows"):
            read_sheet(source, ["sex"], Dialect())
    assert read_sheet(saved(FRAME[:50].assign(note="many\n" * 9), tmp_path), ["sex"], Dialect()).rows == 50


def test_a_frame_with_broken_text_names_the_column():
    with pytest.raises(UserError, match="'job' holds broken text"):
        read_sheet(pd.DataFrame({"job": ["a\udc80"]}, dtype=object), ["job"], Dialect())
