"""Everything that can be said of a study's results: answers, figures and tables."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import pandas as pd

from dpfair.analysis import charts, demelius, demelius_charts, overview
from dpfair.analysis.answers import Answer, answers
from dpfair.analysis.chart import Chart
from dpfair.analysis.mitigations import Mitigations, effects_table, targets_table
from dpfair.analysis.pannekoek import Pannekoek, is_pannekoek
from dpfair.analysis.questions import Findings
from dpfair.analysis.selection import Panel, panels_of
from dpfair.analysis.settings import Scope, scopes_of
from dpfair.analysis.table import Table
from dpfair.errors import UserError

Part = TypeVar("Part", Table, Chart)
_LONGEST_NAME = 80
_OWN_ANALYSIS = frozenset({"pannekoek", "frontier"})


@dataclass(eq=False)
class Analysis:
    """The analysis of a study's `results` and `groups`. A figure is drawn only when it is shown or saved."""

    results: pd.DataFrame = field(repr=False)
    groups: pd.DataFrame | None = field(default=None, repr=False)

    @cached_property
    def scopes(self) -> list[Scope]:
        return scopes_of(self.results, self.groups)

    @cached_property
    def answers(self) -> dict[str, list[Answer]]:
        """For each dataset, the questions with their answers."""
        return {
            scope.label: answers(
                [each for each in self._findings if each.panel.scope is scope], self._mitigations.get(scope)
            )
            for scope in self.scopes
        }

    @cached_property
    def tables(self) -> dict[str, Table]:
        panels, mitigations = self.panels, list(self._mitigations.values())
        tuning = [found for found in self._findings if self._is_about_tuning(found.panel.scope)]
        numbered = [
            *demelius.verdict_tables(tuning),
            *demelius.distribution_table(self.scopes),
            *(demelius.de_oliveira_tables() if any(map(demelius.follows_paper, self.scopes)) else []),
            *demelius.result_tables(tuning),
        ]
        return _named(
            *(table for study in self._pannekoek for table in study.tables()),
            *targets_table([study for study in mitigations if not is_pannekoek(study.scope)]),
            *overview.tuned_table(panels),
            *overview.group_cost_table(self._findings),
            *overview.groups_table(panels),
            *effects_table(mitigations),
            *demelius.beside_paper(tuning),
            *sorted(numbered, key=lambda table: (not table.name.startswith("table"), table.name)),
            *overview.comparisons_table(self._findings),
            *overview.selected_table(tuning),
            *overview.verdicts_table(tuning),
            *(table for _, tables in self._sensitivity for table in tables),
            *overview.settings_table(self.scopes),
        )

    @cached_property
    def figures(self) -> dict[str, Chart]:
        found = [chart for study in self._pannekoek for chart in charts.pannekoek_chart(study)]
        for scope in self.scopes:
            panels = [panel for panel in self.panels if panel.scope is scope]
            if not is_pannekoek(scope):
                found += charts.frontier_charts(scope) + charts.epsilon_chart(scope, panels)
            found += charts.group_chart(scope, panels)
        found += [chart for figures, _ in self._sensitivity for chart in figures]
        found += demelius_charts.charts([panel for panel in self.panels if self._is_about_tuning(panel.scope)])
        return _named(*found)

    def table(self, start: str) -> Table:
        """The first table whose name starts with `start`, such as `table_01`."""
        return _find(self.tables, start)

    def figure(self, start: str) -> Chart:
        """The first figure whose name starts with `start`, such as `figure_03`."""
        return _find(self.figures, start)

    def summary(self) -> str:
        """The answers as plain text."""
        lines = []
        for dataset, found in self.answers.items():
            for answer in found:
                lines += [f"{dataset}: {answer.question}", *(f"  {finding}" for finding in answer.findings), ""]
        return "\n".join(lines)

    @staticmethod
    def _is_about_tuning(scope: Scope) -> bool:
        return not scope.experiments or not scope.experiments <= _OWN_ANALYSIS

    @cached_property
    def panels(self) -> list[Panel]:
        return panels_of(self.scopes)

    @cached_property
    def _findings(self) -> list[Findings]:
        return [Findings(panel) for panel in self.panels]

    @cached_property
    def _mitigations(self) -> dict[Scope, Mitigations]:
        mitigated = (scope for scope in self.scopes if any(s.fairness != "none" and s.runs for s in scope.settings))
        frontiers = (scope for scope in self.scopes if "frontier" in scope.experiments)
        return {scope: Mitigations(scope) for scope in (*mitigated, *frontiers)}

    @cached_property
    def _pannekoek(self) -> list[Pannekoek]:
        return [Pannekoek(scope) for scope in self.scopes if is_pannekoek(scope)]

    @cached_property
    def _sensitivity(self) -> list[tuple[list[Chart], list[Table]]]:
        return [charts.sensitivity_parts(panel) for panel in self.panels if self._is_about_tuning(panel.scope)]


def _named(*parts: Part) -> dict[str, Part]:
    """Give each part a name that is short, safe as a file name, and its own."""
    taken: Counter[str] = Counter()
    for part in parts:
        name = re.sub(r"[^a-z0-9]+", "_", part.name.lower())[:_LONGEST_NAME].strip("_")
        taken[name] += 1
        part.name = name if taken[name] == 1 else f"{name}-{taken[name]}"
    return {part.name: part for part in parts}


def _find(parts: dict[str, Part], start: str) -> Part:
    for name, part in parts.items():
        if name.startswith(start):
            return part
    raise UserError(f"This study has nothing called {start!r}. It has: {', '.join(parts) or 'nothing'}.")
