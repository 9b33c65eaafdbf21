"""What a cell means: a number, a date or text. Each cell is read on its own, so no row decides another's type."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["day_first", "month_first"]

BLANK = ""
MISSING = ("na", "n/a", "n.a", "nan", "nat", "<na>", "null", "?", "#n/a", "#div/0!", "#value!", "#ref!", "#num!")

# 1,234 and 1.234: the only numbers whose value depends on the file's decimal mark.
EITHER_MARK = r"[1-9]\d{0,2}[.,]\d{3}"
_PLAIN = r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$"
_WITH_POINT = r"^((\d+|\d{1,3}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)(e[-+]?\d{1,3})?$|^inf(inity)?$"
_WITH_COMMA = r"^((\d+|\d{1,3}(\.\d{3})+)(,\d+)?|,\d+)(e[-+]?\d{1,3})?$"

_TIME = r"[t ]\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d(:?\d\d)?)?$"
_DATE = r"^(\d{1,4}[-/. ]+)?(\d{1,2}|[a-z]{3,9})[-/. ]+(\d{1,2},? )?\d{1,4}$"
_CLEAR_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%b %Y", "%B %Y")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----", "\u200b\ufeff")


def texts(values: Iterable[str]) -> pa.Array:
    return pa.array(list(values), pa.large_string())


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def fold(text: pa.Array) -> pa.Array:
    """Remove the differences that people do not mean: letter case, spacing, typography and a final period."""
    foreign = pc.invert(pc.string_is_ascii(text))
    plain = (unicodedata.normalize("NFKC", s).casefold().translate(_TYPOGRAPHY) for s in text.filter(foreign).tolist())
    text = pc.replace_with_mask(pc.ascii_lower(text), foreign, texts(plain))
    text = pc.replace_substring_regex(text, r"[\x00-\x20]{2,}|[\x00-\x1f]", " ")
    return pc.ascii_rtrim(pc.ascii_trim(text, " "), ". ")


def fold_names(names: Iterable[str]) -> list[str]:
    return fold(texts(names)).tolist()


def keys_of(values: Iterable[str], decimal: DecimalMark = "point") -> list[str]:
    """The keys of values that the user typed into a config or a schema."""
    cells = Cells.parse(texts(values), decimal)
    return cells.keys.take(cells.index).tolist()


@dataclass(frozen=True, eq=False)
class Cells:
    """One column. All but `index` is held once per distinct spelling, which keeps long tables quick."""

    index: np.ndarray  # row i holds spellings[index[i]]
    spellings: pa.Array
    numbers: np.ndarray  # NaN for what is not a number
    decimal: DecimalMark

    @classmethod
    def parse(cls, text: pa.Array, decimal: DecimalMark = "point") -> "Cells":
        encoded = pc.dictionary_encode(pc.ascii_trim_whitespace(text))
        return cls(encoded.indices.to_numpy(), encoded.dictionary, _numbers(encoded.dictionary, decimal), decimal)

    @cached_property
    def words(self) -> pa.Array:
        """The folded text of what is not a number. Numbers and the spellings of "missing" are BLANK."""
        is_text = np.isnan(self.numbers)
        folded = fold(self.spellings.filter(is_text))
        folded = pc.if_else(pc.is_in(folded, texts(MISSING)), BLANK, folded)
        return folded.take(pa.array(np.cumsum(is_text) - 1, mask=~is_text)).fill_null(BLANK)

    @cached_property
    def keys(self) -> pa.Array:
        """What makes two cells the same category: `1` and `1.0` are one, as are `Yes` and `yes`."""
        exact = np.abs(self.numbers) < 2**53  # longer digit strings would merge as floats
        numbers = pc.if_else(exact, pa.array(self.numbers + 0.0).cast(pa.large_string()), self.spellings)
        return pc.if_else(np.isnan(self.numbers), self.words, numbers)

    @cached_property
    def blank(self) -> np.ndarray:
        return np.isnan(self.numbers) & pc.equal(self.words, BLANK).to_numpy(zero_copy_only=False)

    @cached_property
    def _years(self) -> tuple[np.ndarray, np.ndarray]:
        if not np.isnan(self.numbers).any():
            return (np.broadcast_to(np.nan, len(self.numbers)),) * 2
        return _dates(self.words)

    def years(self, order: DateOrder | None) -> np.ndarray:
        """Dates as years with a fraction, else NaN. Without an order, 01/02/2024 is the middle of 2024."""
        day_first, month_first = self._years
        if order is None:
            return np.where(self.either_order, np.floor(day_first) + 0.5, np.fmin(day_first, month_first))
        first, second = (day_first, month_first) if order == "day_first" else (month_first, day_first)
        return np.where(np.isnan(first), second, first)

    @property
    def either_order(self) -> np.ndarray:
        day_first, month_first = self._years
        return np.abs(day_first - month_first) > 0

    @property
    def order_votes(self) -> np.ndarray:
        """1 for a date that can only be day first, -1 for one that can only be month first, else 0."""
        day_first, month_first = self._years
        return np.isnan(month_first).astype(np.int8) - np.isnan(day_first)


def _numbers(spellings: pa.Array, decimal: DecimalMark) -> np.ndarray:
    numbers = np.full(len(spellings), np.nan)
    plain = matches(spellings, _PLAIN)
    if decimal == "comma":
        plain &= ~matches(spellings, f"^-?{EITHER_MARK}$")
    numbers[plain] = spellings.filter(plain).cast(pa.float64()).to_numpy()
    rest = np.flatnonzero(~plain)
    rest = rest[matches(spellings.take(rest), r"^(?i)([^a-z]*\pN[^a-z]*(e[-+]?\d+)?|.?inf(inity)?)$")]
    numbers[rest] = _formatted_numbers(fold(spellings.take(rest)), decimal)
    return numbers


def _formatted_numbers(text: pa.Array, decimal: DecimalMark) -> np.ndarray:
    """Read numbers as spreadsheets show them: `$1,234.50`, `1 234,5`, `(12)`, `12-`, `50%`."""
    text = pc.replace_substring_regex(text, r" ?\p{Sc} ?", "")
    scale = np.where(matches(text, r"^-|^\(.*\)$|-$"), -1.0, 1.0) * np.where(matches(text, r"%\)?$"), 100, 1)
    text = pc.replace_substring_regex(text, r"^\((.*)\)$|^[-+](.*)$|^(.*)-$", r"\1\2\3")
    text = pc.replace_substring_regex(text, " ?%$", "")
    spaced = matches(text, r"^\d{1,3}([ ']\d{3})+([.,]\d+)?$")
    text = pc.if_else(spaced, pc.replace_substring_regex(text, "[ ']", ""), text)
    point, comma = matches(text, _WITH_POINT), matches(text, _WITH_COMMA)
    comma &= ~point | (decimal == "comma") | ~matches(text, f"^{EITHER_MARK}$") & matches(text, r"^\d+,\d+$")
    comma &= ~matches(text, r"^0\d*\.\d+$")
    digits = pc.if_else(
        comma, pc.replace_substring(pc.replace_substring(text, ".", ""), ",", "."), pc.replace_substring(text, ",", "")
    )
    return pc.if_else(point | comma, digits, "nan").cast(pa.float64()).to_numpy() / scale


def _dates(words: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Each text as a year with a fraction: once read day first, and once month first."""
    days = pc.replace_substring_regex(words, ",?" + _TIME, "")
    likely = matches(days, _DATE)
    if not likely.any():
        return (np.broadcast_to(np.nan, len(words)),) * 2
    days = pc.replace_substring_regex(days.filter(likely), r"^(\d{4}-\d\d)$", r"\1-01")
    distinct = pc.dictionary_encode(pc.replace_substring_regex(days, "[-/., ]+", " "))
    text = distinct.dictionary.to_pandas()

    def read(*formats: str) -> np.ndarray:
        years = np.full(len(text), np.nan)
        for form in formats:
            unread = np.isnan(years)
            dates = pd.to_datetime(text[unread], format=form, errors="coerce").dt
            years[unread] = dates.year + (dates.day_of_year - 1) / 366
        return years

    clear = read(*_CLEAR_FORMATS)
    both = np.full((2, len(words)), np.nan)
    for years, formats in zip(both, [("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")], strict=True):
        years[likely] = np.where(np.isnan(clear), read(*formats), clear)[distinct.indices.to_numpy()]
    return both[0], both[1]
