"""Learn a table's encoding within a share of the budget.

The rows are read only through `Histograms`, one row a person. So the encoding, the notices and even the errors here
are functions of noisy counts and of what is public, and are safe to publish.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dpfair.data.table.cells import DateOrder, keys_of
from dpfair.data.table.encoding import Column, Groups, TableEncoding
from dpfair.data.table.histograms import FEWEST, Allowance, Histograms
from dpfair.data.table.inputs import DATE, NUMBER, Spread, input_columns, kinds, measure, worth_reading
from dpfair.data.table.labels import common_keys, crossed, group_keys, spelt, with_positive_last
from dpfair.data.table.sheet import Sheet
from dpfair.data.table.steps import band_edges
from dpfair.errors import UserError
from dpfair.privacy.budget import Privacy, Query
from dpfair.privacy.randomness import Randomness

# Each query's part of the encoding's share of the budget, and its share of delta.
NAMES = ("labels and groups", 0.2, 0.2)
KEYS = ("column types and categories", 0.4, 0.2)
STEPS = ("numeric steps", 0.4, 0.0)

_LISTED = 30  # columns in one notice
_CHECK_TARGET = "dataset.target names a column of two or more classes, not a quantity"
_CHECK_GROUPS = "dataset.groups names columns with a few common values"
_CHECK_INPUTS = "the table has columns besides identifiers and free text"


@dataclass(frozen=True)
class Roles:
    """What is public about a table. Columns are named as its header spells them."""

    target: str
    positive: str | None
    groups: tuple[str, ...]
    inputs: tuple[str, ...]
    declared: Mapping[str, Column]
    bands: Mapping[str, Column]
    text: frozenset[str]  # declared to hold categories, even where they look like numbers
    order: DateOrder | None
    share: float
    smoothing: float


@dataclass(frozen=True)
class Learnt:
    encoding: TableEncoding
    queries: tuple[Query, ...]
    notices: tuple[str, ...]


def learn(
    sheet: Sheet, roles: Roles, rows: np.ndarray, people: float, privacy: Privacy | None, randomness: Randomness
) -> Learnt:
    """Learn from `rows`, which hold one row of each person. `people` is their public or noisy number."""
    return _Learner(sheet, roles, rows, people, privacy, randomness).run()


class _Learner:
    def __init__(
        self,
        sheet: Sheet,
        roles: Roles,
        rows: np.ndarray,
        people: float,
        privacy: Privacy | None,
        randomness: Randomness,
    ) -> None:
        self.sheet, self.roles, self.rows, self.people = sheet, roles, rows, people
        self.privacy, self.randomness = privacy, randomness
        self.queries: list[Query] = []
        self.notices: list[str] = []

    def run(self) -> Learnt:
        roles = self.roles
        known_groups = {**roles.declared, **roles.bands}
        targets = [name for name in [roles.target] if name not in roles.declared]
        groups = [name for name in roles.groups if name not in known_groups]
        inputs = [name for name in roles.inputs if name not in roles.declared]
        # Which queries are paid for follows from the config alone, never from what an earlier one found.
        names_budget = self._allowance(NAMES, bool(targets or groups))
        keys_budget = self._allowance(KEYS, bool(inputs))
        steps_budget = self._allowance(STEPS, bool({*groups, *inputs} - roles.text))
        crossing = 0.25 if groups and len(roles.groups) > 1 else 0.0
        # A few stray cells must not turn two classes into three, or make a group whose figures are all chance.
        fewest = float(np.clip(self.people // 100, FEWEST, 30))
        names = names_budget.spend("names", 0.7 * (1 - crossing), len(targets + groups), fewest)
        spellings = names_budget.spend("spellings", 0.3 * (1 - crossing), len(targets + groups))
        keys = keys_budget.spend("keys", 1.0, len(inputs))

        target = self._target(names, spellings) if targets else roles.declared[roles.target]
        target = with_positive_last(target, roles.positive)
        group_counts = {name: self._count(name, names, is_group=True) for name in groups}
        input_counts = {name: worth_reading(self._count(name, keys, is_group=False), self.people) for name in inputs}
        found = {
            (name, kind): counts[kind]
            for name, counts in [*group_counts.items(), *input_counts.items()]
            for kind in (NUMBER, DATE)
            if kind in counts
        }
        columns = {name: self.sheet[name] for name, _ in found}
        spreads = measure(found, columns, self.rows, self.people, roles.order, steps_budget)

        group_columns = [
            known_groups.get(name) or self._group(name, group_counts[name], spreads, names, spellings)
            for name in roles.groups
        ]
        combinations = names_budget.spend("groups", crossing, 1, fewest) if crossing else None
        encoding = TableEncoding(
            inputs=self._inputs(input_counts, spreads, keys),
            target=target,
            groups=self._checked(crossed(group_columns, self.sheet, self.rows, combinations), names),
            smoothing=roles.smoothing,
        )
        return Learnt(encoding, tuple(self.queries), tuple(self.notices))

    def _allowance(self, part: tuple[str, float, float], needed: bool) -> Allowance:
        name, portion, delta_share = part
        if self.privacy is None or not needed:
            return Allowance(None, self.randomness)
        self.queries.append(self.privacy.query(name, portion * self.roles.share, delta_share))
        return Allowance(self.queries[-1], self.randomness)

    def _count(self, name: str, noisy: Histograms, is_group: bool) -> dict[str, float]:
        cells = self.sheet[name]
        keys = cells.keys if name in self.roles.text else group_keys(cells) if is_group else kinds(cells)
        return noisy.common(name.casefold(), keys, cells.index[self.rows])

    def _target(self, names: Histograms, spellings: Histograms) -> Column:
        name, cells = self.roles.target, self.sheet[self.roles.target]
        public = keys_of([] if self.roles.positive is None else [self.roles.positive])
        counts = names.common(name.casefold(), cells.keys, cells.index[self.rows], public)
        keys = [key for key in common_keys(counts) if counts[key] >= names.significant]
        covered = sum(counts[key] for key in keys) / self.people
        if len(keys) < 2 or covered < 0.5:
            found = "Fewer than two labels" if len(keys) < 2 else "Most people's labels"
            verb = "are common enough" if len(keys) < 2 else "are too rare"
            raise self._too_small(f"{found} in column {name!r} {verb} to be learnt", names, name, _CHECK_TARGET)
        missed = self.people * (1 - covered)
        if names.noise and missed > max(names.significant * (len(keys) + 1) ** 0.5, self.people / 50):
            self.notices.append(
                f"About {1 - covered:.0%} of the people have a label too rare for this budget, which the model will "
                "never predict. Declare the labels in dataset.schema to keep them."
            )
        return spelt(name, keys, cells, self.rows, spellings)

    def _group(
        self,
        name: str,
        counts: dict[str, float],
        spreads: Mapping[tuple[str, str], Spread],
        names: Histograms,
        spellings: Histograms,
    ) -> Column:
        keys = common_keys(counts)
        kind = max((NUMBER, DATE), key=lambda kind: counts.get(kind, 0))
        if counts.get(kind, 0) <= sum(counts[key] for key in keys):
            if keys:
                return spelt(name, keys, self.sheet[name], self.rows, spellings)
        elif (spread := spreads[name, kind]).bins and (edges := band_edges(spread.bins)):
            self.notices.append(
                f"Column {name!r} is cut into bands that are learnt, and may differ between runs. Fix them with "
                "dataset.bands or, if its numbers are codes, declare it as text in dataset.schema."
            )
            return spread.column(edges)
        raise self._too_small(f"No group in column {name!r} is large enough to be learnt", names, name, _CHECK_GROUPS)

    def _checked(self, groups: Groups, names: Histograms) -> Groups:
        if len(groups.members) < 2:
            problem = f"Fewer than two groups in {', '.join(map(repr, self.roles.groups))} are large enough"
            raise self._too_small(problem, names, self.roles.groups[0], _CHECK_GROUPS)
        return groups

    def _inputs(
        self, counts: Mapping[str, dict[str, float]], spreads: Mapping[tuple[str, str], Spread], keys: Histograms
    ) -> tuple[Column, ...]:
        inputs: list[Column] = []
        identifiers: list[str] = []
        rare: list[str] = []
        for name in self.roles.inputs:
            if name in self.roles.declared:
                inputs.append(self.roles.declared[name])
                continue
            own = [spreads[name, kind] for kind in (NUMBER, DATE) if kind in counts[name]]
            columns = input_columns(name, counts[name], own)
            inputs += columns
            if not columns:
                (identifiers if any(spread.identifier for spread in own) else rare).append(name)
        if self.roles.inputs and not inputs:
            raise self._too_small("No column has values common enough to be an input", keys, "COLUMN", _CHECK_INPUTS)
        if identifiers:
            self.notices.append(f"Left out as identifiers: {_listed(identifiers)}.")
        if rare:
            self.notices.append(
                f"Left out, since too few people share a value: {_listed(rare)}. That is right for identifiers, free "
                "text and empty columns. To keep any other, declare it in dataset.schema. A larger budget keeps more."
            )
        return tuple(inputs)

    def _too_small(self, problem: str, noisy: Histograms, column: str, check: str) -> UserError:
        problem += f": about {noisy.threshold:,.0f} people must share a value, of {self.people:,.0f} in all."
        example = f"`columns: {{{column}: [VALUE, VALUE]}}`"
        declare = f"list the values in a YAML file, as in {example}, and add dataset.schema=FILE"
        if self.privacy is None:
            return UserError(f"{problem} Check that {check}. If so, {declare}.")
        return UserError(
            f"{problem} Check that {check}. If so, the table is too small for privacy.epsilon="
            f"{self.privacy.epsilon:g}. Raise that, or {declare}: what is declared is public, and costs no budget."
        )


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:_LISTED])) + (f" and {len(names) - _LISTED:,} more" if names[_LISTED:] else "")
