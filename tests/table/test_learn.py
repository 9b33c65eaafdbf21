"""What is learnt about a table's columns, and what that costs."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from table.people import people, run_of

from dpfair.data.table.cells import texts
from dpfair.data.table.histograms import Allowance, Histograms
from dpfair.data.table.learn import learn
from dpfair.errors import UserError
from dpfair.privacy.budget import Query
from dpfair.privacy.randomness import Randomness

FRAME = people(4_000)
RANDOM = np.random.default_rng(1)


def learnt(frame, *overrides, seed=0, without=()):
    run = run_of("unread.csv", *overrides)
    rows = run.dataset.read(frame)
    counted = np.setdiff1d(rows.usable, without)
    return learn(rows.sheet, rows.roles, counted, len(frame), run.privacy, Randomness(seed))


def inputs(result):
    return {column.name: column for column in result.encoding.inputs}


def schema(folder, text):
    (folder / "schema.yaml").write_text(text, encoding="utf-8")
    return f"dataset.schema={folder / 'schema.yaml'}"


@pytest.mark.parametrize("optimizer", ["sgd", "dpsgd"])
def test_types_categories_labels_and_groups(optimizer):
    result = learnt(FRAME, f"optimizer={optimizer}")
    columns = inputs(result)
    assert list(columns) == ["age", "income", "job", "since"]
    assert columns["job"].keys == ("employed", "retired", "étudiant")
    assert [name for name, column in columns.items() if column.dates] == ["since"]
    assert result.encoding.target.level_names == ("No", "Yes")
    assert result.encoding.groups.names == ("Female", "Male")
    assert "identifiers: 'id'" in result.notices[0] and "'note'" in result.notices[1]
    assert bool(result.queries) == (optimizer == "dpsgd")


def test_steps_divide_numbers_of_any_scale():
    numbers = {
        "signed": RANDOM.normal(0, 300, len(FRAME)),
        "small": RANDOM.random(len(FRAME)) * 1e-5,
        "skewed": RANDOM.lognormal(12, 3, len(FRAME)),
        "year": RANDOM.integers(1950, 2010, len(FRAME)),
        "seconds": RANDOM.integers(1.5e9, 1.7e9, len(FRAME)),
    }
    columns = inputs(learnt(FRAME.assign(**numbers)))
    for name, values in numbers.items():
        assert np.bincount(columns[name].levels.codes(values)).max() < 0.3 * len(FRAME), name


def test_a_common_number_has_a_step_to_itself_and_small_tables_have_few_steps():
    gain = np.where(RANDOM.random(len(FRAME)) < 0.8, 0, RANDOM.integers(100, 9_000, len(FRAME)))
    large = inputs(learnt(FRAME.assign(gain=gain)))
    codes = large["gain"].levels.codes(gain)
    assert not set(codes[gain == 0]) & set(codes[gain > 0]) and len(set(codes)) > 4
    assert inputs(learnt(FRAME[:500]))["income"].levels.other <= 6 < large["income"].levels.other


def test_identifiers_are_left_out_and_measurements_kept():
    rows = len(FRAME)
    frame = FRAME.assign(
        unnamed_sequence=RANDOM.permutation(rows),
        phone=RANDOM.integers(10**9, 10**10, rows),
        customerId=RANDOM.integers(600, size=rows),
        hexadecimal=[f"{number:08x}" for number in RANDOM.integers(1 << 32, size=rows)],
        branch_id=RANDOM.integers(6, size=rows),
        balance=RANDOM.integers(10**7, size=rows),
    )
    assert set(inputs(learnt(frame))) == {"age", "income", "job", "since", "branch_id", "balance"}
    assert any(
        "'customerId'" in notice and "dataset.person" in notice for notice in run_of("a").dataset.read(frame).notices
    )


def test_a_column_of_numbers_and_words_keeps_both():
    frame = FRAME.assign(age=FRAME["age"].astype(object).mask(FRAME.index % 4 == 0, "Refused"))
    steps, words = (column for column in learnt(frame).encoding.inputs if column.name == "age")
    assert 18 < steps.levels.edges[0] < steps.levels.edges[-1] < 80
    assert words.keys == ("refused",)


@pytest.mark.parametrize(
    ("no", "yes", "overrides"),
    [
        ("<=50K", ">50K", []),
        ("0", "1", []),
        ("9", "10", []),
        ("Rejected", "Approved", []),
        ("Not spam", "Junk", []),
        ("Yes", "No", ["dataset.positive=no"]),
        ("FALSE", "TRUE", ["dataset.positive=true"]),
        ("1.0", "0.0", ["dataset.positive=0"]),
    ],
)
def test_the_positive_label_comes_second_in_the_tables_own_spelling(no, yes, overrides):
    frame = FRAME[["sex", "job"]].assign(approved=FRAME["approved"].map({"No": no, "Yes": yes}))
    assert learnt(frame, *overrides).encoding.target.level_names == (no, yes)


def test_numeric_groups_are_cut_into_bands():
    (column,) = learnt(FRAME, "dataset.groups=[age]").encoding.groups.columns
    assert column.levels.edges == (40, 60)
    groups = learnt(FRAME, "dataset.groups=[sex,age]", "dataset.bands={age:[30]}").encoding.groups
    assert groups.names == tuple(f"{s}, age {a}" for s in ("Female", "Male") for a in ("under 30", "30 and over"))
    assert learnt(FRAME.assign(sex=FRAME.index % 3)).encoding.groups.names == ("0", "1", "2")


def test_a_declared_schema_costs_nothing_and_reads_no_row(tmp_path):
    declared = schema(
        tmp_path,
        "columns: {approved: [no, yes], SEX: [Female, Male, Other], job: [Employed], age: {edges: [30, 50]},\n"
        "  income: {range: [0, 160000]}, since: {edges: [2015-01-01]}}",
    )
    result = learnt(FRAME, declared, "dataset.ignore=[id,note]")
    assert result.queries == ()
    assert result == learnt(people(3, seed=5), declared, "dataset.ignore=[id,note]", seed=1)
    assert result.encoding.target.level_names == ("no", "yes")
    assert result.encoding.groups.names == ("Female", "Male", "Other")
    assert inputs(result)["income"].levels.edges == tuple(range(10_000, 160_000, 10_000))
    assert inputs(result)["since"].levels.edges == (2015,)


def test_numbers_declared_as_text_are_categories(tmp_path):
    frame = FRAME.assign(area=RANDOM.choice([1010, 8020, 9500], len(FRAME)))
    assert inputs(learnt(frame, schema(tmp_path, "columns: {area: text}")))["area"].keys == ("1010", "8020", "9500")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("columns: [", "Cannot read the schema"),
        ("job: [a]", "must hold `columns:`"),
        ("{version: 2, columns: {}}", "version 2"),
        ("columns: {jobs: [a]}", "did you mean 'job'"),
        ("columns: {job: [a, A]}", "count as one value"),
        ("columns: {age: {edges: [3, 2]}}", "ascending"),
        ("columns: {age: number}", "a list of values"),
        ("columns: {approved: [Yes]}", "two or more labels"),
    ],
)
def test_a_bad_schema_gets_its_cause(text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        learnt(FRAME[:50], schema(tmp_path, text))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["privacy.epsilon=0.05"], "too small for privacy.epsilon=0.05.*dataset.schema=FILE"),
        (["dataset.target=income"], "not a quantity"),
        (["dataset.groups=[note]"], "No group in column 'note'"),
        (["dataset.positive=maybe"], r"Use one of \['No', 'Yes'\]"),
        (["dataset.groups=[approved]"], "different columns"),
        (["dataset.bands={age:[30]}"], "not one of dataset.groups"),
    ],
)
def test_a_setting_that_cannot_work_gets_its_cause(overrides, message):
    with pytest.raises(UserError, match=message):
        learnt(FRAME, *overrides)


def test_the_limits_on_classes_and_groups():
    rows = np.arange(4_040)
    frame = pd.DataFrame({"approved": rows % 2, "many": rows % 101, "a": rows % 11, "b": rows % 13, "c": rows % 7})
    with pytest.raises(UserError, match="more than 100 labels"):
        learnt(frame, "optimizer=sgd", "dataset.target=many", "dataset.groups=[a]")
    with pytest.raises(UserError, match="1,001 groups, and the limit is 1,000"):
        learnt(frame, "optimizer=sgd", "dataset.groups=[a,b,c]")


def test_one_person_moves_the_counts_by_no_more_than_the_queries_pay_for(monkeypatch):
    """Gives a table without one person the noisy answers of the whole one, and adds up (change / noise) squared."""
    frame = FRAME.assign(since=FRAME["since"].dt.strftime("%d/%m/%Y"), visit=FRAME.index)
    overrides = "dataset.groups=[sex,age]", "dataset.group_features=true"
    budget_of = {"names": 0, "spellings": 0, "groups": 0, "keys": 1}
    answers, original = {}, Histograms.counts
    spent = Counter()

    def record(self, name, exact):
        answers.setdefault((self.purpose, name), []).append((exact, original(self, name, exact)))
        return answers[self.purpose, name][-1][1]

    def replay(self, name, exact):
        before, answer = left[self.purpose, name].pop(0)
        if np.shape(exact) != np.shape(before):  # a key of this person alone, which the threshold hides
            spent[budget_of[self.purpose]] += self.noise**-2
            return original(self, name, exact)
        spent[budget_of.get(self.purpose, 2)] += np.sum((exact - before) ** 2) / self.noise**2
        return answer

    monkeypatch.setattr(Histograms, "counts", record)
    whole = learnt(frame, *overrides)
    monkeypatch.setattr(Histograms, "counts", replay)
    for person in range(1, 7):
        left = {key: list(value) for key, value in answers.items()}
        spent.clear()
        assert learnt(frame, *overrides, without=[person]).encoding == whole.encoding
        for position, query in enumerate(whole.queries):
            assert 0.3 < spent[position] * query.noise_multiplier**2 <= 1 + 1e-9


def test_a_key_of_one_person_passes_with_the_chance_that_delta_allows():
    keys, delta, histograms = 100_000, 0.04, 4
    noisy = Allowance(Query("keys", 3.0, delta), Randomness(0)).spend("keys", 0.5, histograms)
    passed = noisy.common("column", texts(map(str, range(2 * keys))), np.arange(keys))
    low, high = binom.interval(0.9999, keys, delta * 0.5 / histograms)
    assert low < len(passed) < high
    assert max(map(int, passed)) < keys, "a key that no counted row has"


def test_a_query_cannot_be_overspent():
    allowance = Allowance(Query("keys", 3.0), Randomness(0))
    allowance.spend("first", 0.6, 1)
    with pytest.raises(RuntimeError, match="overspend"):
        allowance.spend("second", 0.6, 1)


def test_a_rounded_quantity_is_not_taken_for_classes():
    frame = FRAME.assign(approved=(FRAME["age"] // 2) / 10)
    with pytest.raises(UserError, match="holds a quantity"):
        learnt(frame, "optimizer=sgd")
