"""A figure, and the look that all figures share. Colour never carries a meaning alone."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import matplotlib as mpl
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dpfair.analysis.table import plain

WIDTH = 10.0  # inches
_DPI = 130
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe and Ito's
_MARKERS = "osD^vPX<>p*h"
_LINES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_THEME: dict[Any, Any] = {
    "font.size": 9.5,
    "font.family": "DejaVu Sans",
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "grid.color": "0.9",
    "pdf.fonttype": 42,
    # A group called $x$ is not a formula.
    "text.parse_math": False,
    "text.usetex": False,
}


class Look(NamedTuple):
    color: str
    marker: str
    linestyle: Any


def looks(names: Iterable[str]) -> dict[str, Look]:
    """A colour, marker and line style for each name. The three cycles differ in length, so looks stay distinct."""
    return {
        name: Look(_COLOURS[i % len(_COLOURS)], _MARKERS[i % len(_MARKERS)], _LINES[i % len(_LINES)])
        for i, name in enumerate(dict.fromkeys(names))
    }


def label(text: str, width: int = 40) -> str:
    """Users' text, wrapped and cut to fit."""
    text = plain(text)
    return "\n".join(textwrap.wrap(text if len(text) <= 3 * width else text[: 3 * width] + "…", width))


def legend(figure: Figure, entries: dict[str, Look], columns: int = 4) -> None:
    rows = -(-len(entries) // columns) or 1
    handles = [Line2D([], [], **look._asdict()) for look in entries.values()]
    names = [label(name, 55) for name in entries]
    # A label that starts with an underscore would be left out.
    names = [" " + name if name.startswith("_") else name for name in names]
    figure.legend(
        handles, names, loc="outside lower center", ncols=-(-len(entries) // rows) or 1, frameon=False, handlelength=3.5
    )


def facets(figure: Figure, count: int, columns: int, width: float, height: float, **shared: Any) -> list[Axes]:
    """`count` axes in rows of at most `columns`, each `width` by `height` inches."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure.set_size_inches(columns * width, rows * height)
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for unused in axes[count:]:
        unused.remove()
    return axes[:count]


@contextmanager
def _themed() -> Iterator[None]:
    with mpl.rc_context({**sns.axes_style("whitegrid"), **_THEME}), warnings.catch_warnings():
        # The tables hold any name that the font cannot draw.
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        yield


@dataclass(eq=False)
class Chart:
    name: str  # of its files
    title: str
    caption: str
    draw: Callable[[Figure], None]

    def figure(self) -> Figure:
        with _themed():
            figure = Figure(figsize=(WIDTH, 4.5), dpi=_DPI)
            FigureCanvasAgg(figure)
            self.draw(figure)
            # Laying out is half the cost of drawing, so do it once for all formats.
            figure.set_layout_engine("constrained", h_pad=0.07)
            figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
            figure.set_layout_engine(None)
        return figure

    def render(self, *formats: str) -> dict[str, bytes]:
        figure, files = self.figure(), {}
        with _themed():
            for extension in formats:
                file = io.BytesIO()
                undated = {"CreationDate": None} if extension == "pdf" else None
                figure.savefig(file, format=extension, dpi=_DPI, metadata=undated)
                files[extension] = file.getvalue()
        return files

    def _repr_png_(self) -> bytes:
        return self.render("png")["png"]
