import datetime
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpfair.data.table.cells import Cells, keys_of, texts
from dpfair.data.table.frames import cell_text


def number(text, decimal="point"):
    return Cells.parse(texts([text]), decimal).numbers[0]


def year(text, order=None):
    return Cells.parse(texts([text])).years(order)[0]


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [
        (" 12 ", 12, 12),
        ("-1.5e3", -1500, -1500),
        ("1,234", 1234, 1.234),
        ("1.234", 1.234, 1234),
        ("0.125", 0.125, 0.125),
        ("0,125", 0.125, 0.125),
        ("12,5", 12.5, 12.5),
        ("$1,234.50", 1234.5, 1234.5),
        ("1.234,5 €", 1234.5, 1234.5),
        ("1\u00a0234,5", 1234.5, 1234.5),
        ("1'234.5", 1234.5, 1234.5),
        ("12,34,567", 1234567, 1234567),
        ("(12)", -12, -12),
        ("\u221212", -12, -12),
        ("50%", 0.5, 0.5),
        ("\uff11\uff12", 12, 12),
        ("inf", math.inf, math.inf),
    ],
)
def test_numbers_as_spreadsheets_show_them(text, point, comma):
    assert (number(text, "point"), number(text, "comma")) == (point, comma)


@pytest.mark.parametrize("text", ["", "n/a", "11th", "18-25", "<=50K", "2024-01-31", "1,2,3", "10.0.0.1", "-", "e5"])
def test_what_is_not_a_number(text):
    assert np.isnan(number(text))


@settings(derandomize=True, deadline=None)
@given(st.floats(allow_nan=False) | st.decimals(-999, 999, places=3).map(float))
def test_a_typed_number_survives_either_decimal_mark(value):
    assert number(cell_text(value), "point") == number(cell_text(value), "comma") == value


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text(max_size=8) | st.text("0123456789.,-/ e%$(", max_size=10), min_size=1, max_size=5))
def test_no_cell_changes_how_another_is_read(cells):
    assert keys_of(cells) == [keys_of([cell])[0] for cell in cells]
    together = Cells.parse(texts(cells))
    np.testing.assert_array_equal(together.years(None)[together.index], [year(cell) for cell in cells])


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%m/%d/%y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%Y-%m-%dT%H:%M:%SZ",
        "%d/%m/%Y %I:%M %p",
    ],
)
def test_dates_in_any_usual_form(form):
    assert year(datetime.datetime(2021, 3, 25, 14, 5).strftime(form)) == 2021 + (31 + 28 + 24) / 366


def test_an_ambiguous_date_is_never_guessed():
    assert year("01/02/2024", "day_first") == 2024 + 31 / 366
    assert year("01/02/2024", "month_first") == 2024 + 1 / 366
    assert year("01/02/2024") == 2024.5


def test_which_spellings_are_one_category():
    assert len(set(keys_of(["Self made", " SELF  MADE.", "self\u00a0made", "\uff33elf made"]))) == 1
    assert len(set(keys_of(["é", "e\u0301"]))) == len(set(keys_of(["1", "1.0", "01"]))) == 1
    assert keys_of(["", "NA", "null", "?", "#N/A", "None"]) == [""] * 5 + ["none"]
    assert len(set(keys_of(["12345678901234567890", "12345678901234567891"]))) == 2
