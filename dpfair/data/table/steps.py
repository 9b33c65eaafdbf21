"""Edges for numeric columns, found by zooming in on a public grid one decimal digit at a time.

Every edge is a point of that grid, and the bins of a round depend only on earlier noisy counts. No threshold is
needed, and a number that one person has can at most move a count by 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dpfair.data.table.histograms import Allowance, Histograms

FEWEST_STEPS, MOST_STEPS = 6, 24
BANDS = 3
# The portion of the query for the order of magnitude and for each of four digits, which resolve years.
PORTIONS = (0.2, 0.3, 0.2, 0.1, 0.1)

_POWERS = [float(f"1e{power}") for power in range(-9, 19)]
NUMBER_GRID = (*(-power for power in reversed(_POWERS)), 0.0, *_POWERS)
DATE_GRID = tuple(float(year) for year in range(1800, 2201, 100))


@dataclass(frozen=True)
class Bin:
    """The numbers from `low` up to `high`, and about how many people have one."""

    low: float
    high: float
    people: float
    digits: int = 0  # how often the grid was refined to get here
    single: bool = False  # too narrow to hold more than the one number `low`
    origin: float | None = None  # the round number just below `low`, where that has a bin of its own

    def parts(self) -> list[float]:
        """The edges one digit finer. The first part is the round number alone, so a common one ends the zoom."""
        start = self.low if self.origin is None else self.origin
        is_decade = self.digits == 0 and np.isclose(abs(self.high / start), [10, 0.1]).any()
        edges = np.linspace(start, self.high, 10 if is_decade else 11).tolist()
        edges[:1] = [self.low, start + (edges[1] - start) / 1e4 if self.origin is None else self.low]
        return [float(f"{edge:.12g}") for edge in edges]


def locate(
    numbers: Mapping[str, np.ndarray], grids: Mapping[str, tuple[float, ...]], people: float, allowance: Allowance
) -> dict[str, list[Bin]]:
    """Where each column's numbers lie: the bins that hold many people, in order. `numbers` are sorted."""

    def exact(name: str, edges: list[float]) -> np.ndarray:
        return np.diff(np.searchsorted(numbers[name], edges))

    found = {}
    noisy = allowance.spend("magnitudes", PORTIONS[0], len(numbers))
    for name, grid in grids.items():
        counts = noisy.counts(name, exact(name, list(grid)))
        bins = (Bin(*pair, count, single=0 in pair) for pair, count in zip(pairwise(grid), counts, strict=True))
        found[name] = [part for part in bins if part.people >= noisy.significant]
    crowd = max(people / 100, noisy.significant)
    for digits, portion in enumerate(PORTIONS[1:]):
        crowded = {
            name: [part for part in bins if part.digits == digits and not part.single and part.people > crowd]
            for name, bins in found.items()
        }
        # The crowded bins of a column do not overlap, so their parts make one histogram.
        noisy = allowance.spend(f"digit {digits + 1}", portion, sum(map(bool, crowded.values())))
        for name, wholes in crowded.items():
            for whole in wholes:
                edges = whole.parts()
                counts = noisy.counts(f"{name} from {whole.low}", exact(name, edges))
                place = found[name].index(whole)
                found[name][place : place + 1] = _split(whole, edges, counts, noisy)
    return found


def _split(whole: Bin, edges: list[float], counts: np.ndarray, noisy: Histograms) -> list[Bin]:
    """Share the people of `whole` among its parts."""
    has_single = whole.origin is None and counts[0] >= max(noisy.significant, whole.people / 20)
    if not has_single:
        edges, counts = [edges[0], *edges[2:]], np.r_[counts[1] + counts[0] * (whole.origin is None), counts[2:]]
    if has_single and counts[0] > 0.6 * whole.people and counts[1:].max() < noisy.significant:
        counts = counts[:1]
    elif counts.max() < 2.5 * noisy.noise:  # nothing stands out, so they are spread about evenly
        counts = np.ones(len(counts))
    else:
        # Lower all counts alike until the positive ones sum to the whole: that empties most of the empty parts.
        excess = (np.cumsum(np.sort(counts)[::-1]) - whole.people) / np.arange(1, len(counts) + 1)
        counts = (counts - max(excess.max(), noisy.noise)).clip(min=0)
    people = counts * whole.people / counts.sum()
    origins = {1: whole.low} if has_single else {0: whole.origin}
    return [
        Bin(edges[i], edges[i + 1], count, whole.digits + 1, single=has_single and i == 0, origin=origins.get(i))
        for i, count in enumerate(people)
        if count > 0
    ]


def step_edges(bins: list[Bin]) -> tuple[float, ...]:
    """Steps of about equal size. A common number takes one step, and leaves the rest to others."""
    people = sum(part.people for part in bins)
    # Each step has weights of its own to learn, so a small table does better with few.
    most = np.clip(0.7 * people ** (1 / 3), FEWEST_STEPS, MOST_STEPS)
    size = people / 100
    while len(edges := _cut(bins, size)) + 1 > most:
        size *= 1.1
    return edges or (bins[0].low, bins[-1].high)


def _cut(bins: list[Bin], size: float) -> tuple[float, ...]:
    edges, held = [], 0.0
    left = sum(part.people for part in bins)
    for before, part in zip([bins[0], *bins], bins, strict=False):
        if (held >= size or (held >= size / 2 and part.people >= size)) and left >= size / 2:
            # Numbers too few to be seen lie between the two, and must not share the step of a common one such as 0.
            edges.append(before.high if before.single else part.low)
            held = 0.0
        held += part.people
        left -= part.people
    return tuple(edges)


def band_edges(bins: list[Bin]) -> tuple[float, ...]:
    """Up to BANDS bands of a group column. Round edges come before equal sizes, so that runs seldom differ."""
    lows, people = np.array([part.low for part in bins]), np.array([part.people for part in bins])
    cuts = [
        (edge, digits, below)
        for digits in range(1, 7)
        for edge in sorted({float(f"{low:.{digits}g}") for low in lows})
        if 0.02 < (below := people[lows < edge].sum() / people.sum()) < 0.98
    ]

    def nearest(share: float) -> float:
        close = [cut for cut in cuts if abs(cut[2] - share) < 0.5 / BANDS]
        fewest = min((digits for _, digits, _ in close), default=None)
        return min([cut for cut in close if cut[1] == fewest] or cuts, key=lambda cut: abs(cut[2] - share))[0]

    return tuple(sorted({nearest(band / BANDS) for band in range(1, BANDS) if cuts}))
