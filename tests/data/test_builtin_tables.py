"""The built-in tables against pandas and scikit-learn, reading the raw files."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from sklearn.model_selection import KFold, train_test_split
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from dpfair.data.builtin import adult as adult_module
from dpfair.data.builtin import tabular
from dpfair.data.builtin.sources import PACKAGED
from dpfair.data.dataset import NO_GROUP, FoldRequest
from dpfair.data.encoding import Categories, Encoding, Steps
from dpfair.errors import UserError


def request(fold=0, data_dir=None, seed=0):
    return FoldRequest(data_dir, fold, 5, seed, None)


@pytest.fixture(scope="module")
def adult():
    parts = {
        name: pd.read_csv(
            PACKAGED / f"adult/adult.{name}.gz", names=adult_module.COLUMNS, skipinitialspace=True, comment="|"
        )
        for name in ("data", "test")
    }
    frame = pd.concat(parts).drop(columns="fnlwgt")
    frame = frame[(frame != "?").all(axis=1)]
    return frame.assign(income=frame["income"].str.rstrip("."))


@pytest.fixture(scope="module")
def compas():
    first, second = train_test_split(pd.read_csv(PACKAGED / "compas/compas.csv.gz"), test_size=0.3, random_state=42)
    return pd.concat([first, second.iloc[1:]]).fillna("blank")


def assert_same_columns(features, expected):
    """Equal up to the order of the columns, which a random mix of the rows tells apart."""
    ours, expected = features.dense(), np.asarray(expected, np.float64)
    assert ours.shape == expected.shape
    mix = np.random.default_rng(0).random(len(ours)) - 0.5
    order, expected_order = np.argsort(mix @ ours), np.argsort(mix @ expected)
    np.testing.assert_allclose(ours[:, order], expected[:, expected_order], rtol=1e-5, atol=1e-5)


def assert_folds(dataset, pool, test, data_dir=None):
    for number, (train, validation) in enumerate(KFold(5, shuffle=True, random_state=0).split(pool)):
        fold = dataset.fold(request(number, data_dir))
        np.testing.assert_array_equal(fold.train, pool[train])
        np.testing.assert_array_equal(fold.validation, pool[validation])
        np.testing.assert_array_equal(fold.test, test)


def names(indexes, choices):
    return np.array(choices)[indexes].tolist()


@pytest.mark.parametrize("encoding", ["default", "demelius"])
def test_adult_has_the_first_papers_rows_and_splits(builtin, adult, encoding):
    dataset = builtin("adult", encoding=encoding)
    data = dataset.fold(request()).data
    assert len(data.labels) == 45_222
    assert names(data.labels, data.class_names) == adult["income"].tolist()
    assert names(data.groups, data.group_names) == adult["sex"].tolist()
    assert data.class_names[1] == ">50K"
    assert_folds(dataset, *train_test_split(np.arange(45_222), test_size=0.3, random_state=0, stratify=adult["income"]))


def test_adult_demelius_encoding(builtin, adult):
    inputs = adult.drop(columns="income")
    numbers = inputs.select_dtypes("number")
    scaled = (numbers - numbers.mean()) / numbers.std()
    expected = pd.get_dummies(inputs.assign(**scaled, sex=inputs["sex"] == "Female", race=inputs["race"] != "White"))
    assert expected.shape[1] == 98
    assert_same_columns(builtin("adult", encoding="demelius").fold(request()).data.features, expected)


def test_adult_pannekoek_encoding(builtin, adult):
    expected = MinMaxScaler().fit_transform(pd.get_dummies(adult.drop(columns="income")))
    assert_same_columns(builtin("adult", encoding="pannekoek").fold(request()).data.features, expected)


@pytest.mark.parametrize("overrides", [{"encoding": "pannekoek"}, {"split": "official"}])
def test_adult_official_split(builtin, adult, overrides):
    dataset = builtin("adult", **overrides)
    in_test_file = adult.index.get_level_values(0) == "test"
    assert (dataset.split, in_test_file.sum()) == ("official", 15_060)
    assert_folds(dataset, np.flatnonzero(~in_test_file), np.flatnonzero(in_test_file))


def test_compas_demelius_encoding_and_splits(builtin, compas):
    dataset = builtin("compas", encoding="demelius")
    data = dataset.fold(request()).data
    race = compas["race"].map({"African-American": "Black", "Caucasian": "White"}).fillna("other")
    inputs = compas.drop(columns=["is_recid", "two_year_recid"]).assign(race=race)
    assert_same_columns(data.features, StandardScaler().fit_transform(pd.get_dummies(inputs)))
    assert data.features.columns.shape == (7213, 10)
    assert data.labels.tolist() == compas["is_recid"].tolist()
    assert_folds(dataset, *train_test_split(np.arange(7213), test_size=0.3, random_state=0))


def test_lsac(builtin, real_data):
    frame = pd.concat(pd.read_csv(next(real_data.glob(f"lsac/{n}.csv*")), header=None) for n in ("train", "test"))
    dataset = builtin("lsac", encoding="demelius")
    data = dataset.fold(request(data_dir=real_data)).data
    assert data.features.shape == (15,)
    assert_same_columns(data.features, StandardScaler().fit_transform(pd.get_dummies(frame.iloc[:, :-1]).to_numpy()))
    assert names(data.labels, data.class_names) == frame[11].tolist()
    assert_folds(dataset, *train_test_split(np.arange(26_551), test_size=0.3, random_state=0), real_data)


def test_lsac_keeps_a_missing_grade_apart_from_real_ones():
    grade = next(column for column in tabular.public_schema("lsac.yaml").columns if column.name == "zgpa")
    assert len(set(grade.codes(np.array([-0.01, 0, 0.01])))) == 3


def test_our_encoding_is_the_schema_applied_to_the_source_columns(builtin, adult):
    data, encoding, group_columns = builtin("adult").whole(None)
    blocks = []
    for column in encoding.columns:
        cells = adult[column.name]
        if isinstance(column, Categories):
            assert set(column.values) <= set(cells), "a misspelt category"
            blocks += [*(cells == value for value in column.values), ~cells.isin(column.values)]
        else:
            steps = pd.cut(cells, [-np.inf, *column.edges, np.inf], right=False)
            blocks += [pd.get_dummies(steps), cells.isna()]
    np.testing.assert_array_equal(data.features.dense(), np.column_stack(blocks))
    assert [column.name for column in group_columns] == ["sex"]
    assert {column.name for column in encoding.columns}.isdisjoint({"sex", "income", "fnlwgt"})


def test_compas_schema_names_real_categories_and_no_label(builtin, compas):
    columns = builtin("compas", group_features=True).whole(None)[1].columns
    assert {column.name for column in columns} <= set(compas) - {"is_recid", "two_year_recid"}
    assert all(set(c.values) <= set(compas[c.name]) for c in columns if isinstance(c, Categories))


def test_groups_intersect_and_leave_the_inputs(builtin, compas):
    data, encoding, columns = builtin("compas", groups=["Sex", "race", "sex"]).whole(None)
    assert [column.name for column in columns] == ["sex", "race"]
    assert names(data.groups, data.group_names) == (compas["sex"] + ", " + compas["race"]).tolist()
    assert {column.name for column in encoding.columns}.isdisjoint({"sex", "race"})
    assert not data.groups_are_features
    data, encoding, _ = builtin("compas", groups="race", group_features=True).whole(None)
    assert "race" in {column.name for column in encoding.columns}
    assert data.groups_are_features


def test_an_unlisted_value_has_no_group_and_a_listed_group_may_be_empty(builtin, adult):
    data = builtin("adult", groups=["native_country", "race", "relationship"]).fold(request()).data
    listed = {name.split(", ")[0] for name in data.group_names}
    np.testing.assert_array_equal(data.groups == NO_GROUP, ~adult["native-country"].isin(listed))
    assert set(range(len(data.group_names))) - set(data.groups)


def test_target_and_positive_change_labels_but_not_splits(builtin, compas):
    data = builtin("compas", target="two_year_recid", positive=0).fold(request()).data
    assert data.class_names == ("1", "0")
    assert data.labels.tolist() == (1 - compas["two_year_recid"]).tolist()
    usual, flipped = (builtin("adult", positive=name).fold(request()) for name in (">50K", "<=50k"))
    np.testing.assert_array_equal(usual.test, flipped.test)
    np.testing.assert_array_equal(usual.data.labels, 1 - flipped.data.labels)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"groups": ["gender"]}, "Use one of: .*sex"),
        ({"groups": ["age"]}, "Use one of: .*age_cat"),
        ({"groups": []}, "at least 1"),
        ({"positive": "maybe"}, "Use one of: 0, 1"),
        ({"encoding": "pannekoek"}, "'default' or 'demelius'"),
    ],
)
def test_bad_settings_name_the_choices(builtin, overrides, message):
    with pytest.raises(ValidationError, match=message):
        builtin("compas", **overrides)


def test_too_many_groups_are_refused(builtin):
    with pytest.raises(UserError, match="fewer columns"):
        builtin("adult", groups=["education", "occupation", "relationship", "race"]).fingerprint(None)


def test_paper_encodings_are_unaccounted_and_fix_their_inputs(builtin):
    assert builtin("compas").unaccounted is None
    paper = builtin("compas", encoding="demelius")
    assert paper.unaccounted
    assert paper == builtin("compas", encoding="demelius", group_features=True, smoothing=0.5)
    assert paper.fold(request()).data.groups_are_features


def test_smoothing_sets_the_steps_beside_a_number_and_nothing_else(builtin):
    columns = (Steps(name="age", edges=(20, 30, 40)), Categories(name="job", values=("a", "b")))
    codes = [columns[0].codes(np.array([10, 25, 50, np.nan])), np.array([0, 1, 2, 1])]
    features = Encoding(columns=columns, smoothing=0.5).features(codes)
    expected = np.array(
        [
            [1, 0.5, 0, 0, 0, 1, 0, 0],
            [0.5, 1, 0.5, 0, 0, 0, 1, 0],
            [0, 0, 0.5, 1, 0, 0, 0, 1],
            [0, 0, 0, 0, 1, 0, 1, 0],
        ]
    )
    np.testing.assert_array_equal(features.dense(), expected)
    np.testing.assert_array_equal(features.squared_norms, (expected**2).sum(axis=1))
    assert Encoding(columns=columns).features(codes).columns.shape == (4, 2)
    assert 0.5 in builtin("compas", smoothing=0.5).fold(request()).data.features.values


def test_equal_configs_share_their_data_and_folds(builtin):
    first = builtin("compas").fold(request())
    assert builtin("compas").fold(request(seed=7)) is first
    assert builtin("compas").fold(request(fold=3)).data is first.data


def test_the_schema_is_part_of_our_fingerprint_only(builtin, monkeypatch):
    ours, paper = builtin("compas"), builtin("compas", encoding="demelius")
    before = ours.load(None).fingerprint, paper.load(None).fingerprint
    schema = tabular.public_schema("compas.yaml")
    monkeypatch.setattr(tabular, "public_schema", lambda _: schema.model_copy(update={"columns": schema.columns[1:]}))
    assert ours.load(None).fingerprint != before[0]
    assert paper.load(None).fingerprint == before[1]


def test_a_copy_in_data_dir_is_read_instead_and_checked(builtin, tmp_path):
    content = gzip.decompress((PACKAGED / "compas/compas.csv.gz").read_bytes())
    copy = tmp_path / "compas" / "compas.csv"
    copy.parent.mkdir()
    copy.write_bytes(content[:-100])
    with pytest.raises(UserError, match="checksum"):
        builtin("compas").fingerprint(tmp_path)
    assert copy.read_bytes() == content[:-100]
    copy.write_bytes(content)
    assert builtin("compas").fingerprint(tmp_path) == builtin("compas").fingerprint(None)


def test_a_misspelt_data_dir_is_refused(builtin, tmp_path):
    with pytest.raises(UserError, match="not a folder"):
        builtin("compas").fingerprint(tmp_path / "nowhere")


def test_importing_the_datasets_is_light():
    modules = ", ".join(f"dpfair.data.builtin.{name}" for name in ("adult", "acs", "celeba", "mnist"))
    code = (
        f"import sys, {modules}; print(sorted({{'sklearn', 'pooch', 'requests', 'PIL', 'torch'}} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
