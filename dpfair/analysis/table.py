"""A table, and its Markdown, CSV, LaTeX and HTML forms. Text stays text in each."""

import html
import numbers
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpfair.text import write_csv

_MARKDOWN = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"}
)
_ROWS_ON_A_PAGE = 36
_CONTEXT = ("Dataset", "Budget")


def records(frame: pd.DataFrame) -> Iterator[Any]:
    """The rows, with their columns as attributes."""
    return iter(frame.itertuples(index=False))


def plain(text: str) -> str:
    """One line, without control characters."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def markdown(text: str) -> str:
    return html.escape(_MARKDOWN.sub(r"\\\g<0>", plain(text)), quote=False)


def markdown_grid(header: list[str], cells: list[list[str]]) -> str:
    top, *body = ("| " + " | ".join(map(markdown, row)) + " |" for row in [header, *cells])
    return "\n".join([top, "|" + "---|" * len(header), *body])


def latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", plain(text).translate(_LATEX))


def shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return str(value)
    return f"{value:.1e}" if 1e-12 < abs(value) < 5e-5 else f"{round(value, 4) + 0.0:.4f}"


def spread(mean: float, std: float, decimals: int = 4) -> str:
    """`mean ± std`, the mean alone for one run, and `n.d.` where it is not defined."""
    if np.isnan(mean):
        return "n.d."
    return f"{mean:.{decimals}f}" + ("" if np.isnan(std) else f" ± {std:.{decimals}f}")


@dataclass(eq=False)
class Table:
    name: str  # of its files
    title: str
    caption: str
    frame: pd.DataFrame

    @classmethod
    def of(cls, name: str, title: str, caption: str, rows: list[dict[str, Any]]) -> list["Table"]:
        """The table of these rows, or no table if there are none."""
        return [cls(name, title, caption, pd.DataFrame(rows, dtype=object))] if rows else []

    @cached_property
    def _shared(self) -> dict[str, str]:
        """The context that all rows share. A reader sees it once, in the caption; the CSV file keeps its columns."""
        columns = (self.frame[name] for name in _CONTEXT if name in self.frame)
        return {str(column.name): column.iloc[0] for column in columns if column.nunique(dropna=False) == 1}

    @property
    def note(self) -> str:
        return " ".join([self.caption, *(f"{name}: {value}." for name, value in self._shared.items())])

    @cached_property
    def cells(self) -> list[list[str]]:
        return [[shown(value) for value in row] for row in self.frame[self.header].to_numpy(dtype=object)]

    @property
    def header(self) -> list[str]:
        return [column for column in self.frame.columns if column not in self._shared]

    def to_markdown(self) -> str:
        return f"## {markdown(self.title)}\n\n{markdown(self.note)}\n\n{markdown_grid(self.header, self.cells)}\n"

    def to_latex(self) -> str:
        header, *body = (" & ".join(map(latex, row)) + r" \\" for row in [self.header, *self.cells])
        columns = "{" + "l" * len(self.header) + "}"
        title = re.sub(r"^Table \d+\. ", "", self.title)  # LaTeX numbers its own tables
        caption = rf"\caption{{{latex(title)}{'' if title.endswith('?') else '.'} {latex(self.note)}}}"
        pages = []
        # Each page of a long table is a table of its own, so that it too can shrink to the text's width.
        for start in range(0, max(len(body), 1), _ROWS_ON_A_PAGE):
            lines = [r"\begin{table}", r"\centering", "(continued)\\par" if start else caption]
            lines += [
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{columns}",
            ]
            lines += [r"\toprule", header, r"\midrule", *body[start : start + _ROWS_ON_A_PAGE], r"\bottomrule"]
            pages.append("\n".join([*lines, r"\end{tabular}}", r"\end{table}", ""]))
        return "% \\usepackage{booktabs,graphicx}\n" + "\\clearpage\n".join(pages)

    def write(self, folder: Path) -> None:
        write_csv(self.frame, folder / f"{self.name}.csv")
        (folder / f"{self.name}.md").write_text(self.to_markdown(), encoding="utf-8")
        (folder / f"{self.name}.tex").write_text(self.to_latex(), encoding="utf-8")

    def _repr_html_(self) -> str:
        body = pd.DataFrame(self.cells, columns=self.header).to_html(index=False)
        # A notebook typesets text between dollar signs unless it has these classes.
        text = f"<h4>{html.escape(self.title)}</h4><p>{html.escape(self.note)}</p>{body}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{text}</div>'
