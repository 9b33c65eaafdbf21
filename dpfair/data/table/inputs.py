"""Learn each column's type, and its categories or steps, from noisy histograms."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfair.data.encoding import Categories, Steps
from dpfair.data.table.cells import BLANK, Cells, DateOrder
from dpfair.data.table.encoding import Column
from dpfair.data.table.histograms import Allowance, Histograms
from dpfair.data.table.steps import DATE_GRID, NUMBER_GRID, PORTIONS, Bin, locate, step_edges

MAX_CATEGORIES = 200  # in one column; the rarer ones become "other"
LEAST_COVER = 0.15

# All numbers share one key, and all dates another, so a thinly spread column is still seen. No folded text has a NUL.
NUMBER, DATE = "\0number", "\0date"

NAMED_AN_ID = re.compile(r"(?i:(^|[\W_])(id|uid|ssn)\W*$|^id[\W_])|[a-z](Id|ID)$")
_NAMED_LIKE_AN_ID = re.compile(r"(?i)(^|[\W_])(key|no|nr|number|phone|index|row)\W*$|^unnamed")
_MOST_CODES = 100  # with more values, an ID names people rather than kinds of thing


@dataclass
class Spread:
    """Where the numbers, or the dates, of one column lie."""

    name: str
    dates: bool
    order: DateOrder | None = None
    bins: list[Bin] = field(default_factory=list)
    identifier: bool = False

    def column(self, edges: tuple[float, ...]) -> Column:
        return Column(levels=Steps(name=self.name, edges=edges), dates=self.dates, order=self.order)


def kinds(cells: Cells) -> pa.Array:
    """For each spelling: NUMBER, DATE or its folded text."""
    words = pc.if_else(np.isnan(cells.years("day_first")), cells.words, DATE)
    return pc.if_else(np.isnan(cells.numbers), words, NUMBER)


def worth_reading(counts: dict[str, float], people: float) -> dict[str, float]:
    """The noisy `counts` of a column's keys, or none if they are a sliver of it, as in random codes."""
    blank = counts.get(BLANK, 0)
    return counts if sum(counts.values()) - blank >= LEAST_COVER * (people - blank) else {}


def measure(
    found: Mapping[tuple[str, str], float],
    columns: Mapping[str, Cells],
    rows: np.ndarray,
    people: float,
    order: DateOrder | None,
    allowance: Allowance,
) -> dict[tuple[str, str], Spread]:
    """Locate each (column, NUMBER or DATE) that was `found`, with its noisy count."""
    spreads = {(name, kind): Spread(name, kind == DATE) for name, kind in found}
    # A cell is a number or a date, never both, so counting them as separate histograms errs on the safe side.
    noisy = allowance.spend("identifiers and date orders", 1 - sum(PORTIONS), len(found))
    numbers, grids = {}, {}
    for (name, kind), spread in spreads.items():
        cells, label = columns[name], name.casefold() + kind
        index = cells.index[rows]
        if spread.dates:
            lean = noisy.counts(label, cells.order_votes[index].sum())
            clear: DateOrder = "day_first" if lean > 0 else "month_first"
            spread.order = order or (clear if abs(lean) >= noisy.significant else None)
        values = np.sort((cells.years(spread.order) if spread.dates else cells.numbers)[index])
        spread.identifier = not spread.dates and _is_identifier(name, values, found[name, kind], noisy)
        if not spread.identifier:
            numbers[label], grids[label] = values, DATE_GRID if spread.dates else NUMBER_GRID
    located = locate(numbers, grids, people, allowance)
    for (name, kind), spread in spreads.items():
        spread.bins = located.get(name.casefold() + kind, [])
    return spreads


def _is_identifier(name: str, values: np.ndarray, people: float, noisy: Histograms) -> bool:
    """Whether the column numbers the people: many whole numbers, named so or running in sequence.

    A measurement can be unique too, but at most a quarter of random draws are both unique and followed by the next.
    """
    distinct, counts = np.unique(values[values == np.floor(values)], return_counts=True)
    alone = counts == 1
    if NAMED_AN_ID.search(name):
        many = min(max(_MOST_CODES, noisy.significant), people / 2)
        return bool(noisy.counts(name.casefold(), np.asarray(len(distinct))) > many)
    if _NAMED_LIKE_AN_ID.search(name):
        return bool(noisy.counts(name.casefold(), alone.sum()) > people / 2)
    # One more person changes this count by at most 2: their own number, and the one before it.
    in_sequence = (alone[:-1] & (np.diff(distinct) == 1)).sum()
    return bool(noisy.counts(name.casefold(), in_sequence / 2) - 2 * noisy.noise > 0.3 * people / 2)


def input_columns(name: str, counts: Mapping[str, float], spreads: Collection[Spread]) -> list[Column]:
    """The inputs that one column gives, from the noisy `counts` of its keys."""
    columns = [spread.column(step_edges(spread.bins)) for spread in spreads if spread.bins]
    words = [key for key in counts if key not in (NUMBER, DATE, BLANK)]
    if words:
        # Beside a number's own "missing" step, a blank needs no category.
        words += [BLANK] * (BLANK in counts and not columns)
        commonest = sorted(words, key=lambda key: -counts[key])[:MAX_CATEGORIES]
        columns.append(Column(levels=Categories(name=name, values=tuple(sorted(commonest)))))
    return columns
