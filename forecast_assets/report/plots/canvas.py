"""Turns a plot into inline SVG or a PNG. Lengths are CSS pixels, so text has the size at which it will be read."""

from __future__ import annotations

import io
import re
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A phone's column, and the page's.
NARROW, WIDE = 340, 760
# Scaled to a paper's text width of six inches, its labels are about 9 points.
_PRINTED = 580
FONT, LINE = 12, 15

# Okabe and Ito's colours, which stay apart under the common kinds of colour-blindness.
BLUE, VERMILION, SKY = "#0072B2", "#D55E00", "#56B4E9"
INK, GREY, RULE = "#1b1f24", "#59636e", "#e3e6ea"

_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    # Publishers refuse Type 3 fonts, which are matplotlib's default.
    "pdf.fonttype": 42,
    "font.size": FONT,
    "text.color": INK,
    "axes.edgecolor": GREY,
    "axes.labelcolor": GREY,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "legend.frameon": False,
    "legend.handletextpad": 0.3,
    "legend.handlelength": 1,
    "legend.columnspacing": 1.2,
    "legend.borderpad": 0.1,
    "legend.borderaxespad": 0.1,
}
_POINTS_PER_INCH = 72
# matplotlib's style, fonts and caches belong to the whole process.
_DRAWING = threading.RLock()
# An ample mean, since the reader's browser chooses the font.
CHARACTER = 0.58 * FONT


@dataclass(frozen=True)
class Plot:
    """`draw` makes the figure for a width. `alt` says in words what it shows, and `data` in rows, for export."""

    title: str
    alt: str
    draw: Callable[[int], Figure]
    caption: str = ""
    data: Sequence[Mapping[str, Any]] = ()


def frame(
    width: int, height: float, *, left: float, top: float, right: float = 14, bottom: float = 42
) -> tuple[Figure, Axes]:
    """Axes of the given height inside fixed margins. A layout engine would take several times as long."""
    from matplotlib.figure import Figure

    whole = top + height + bottom
    figure = Figure((width / _POINTS_PER_INCH, whole / _POINTS_PER_INCH), dpi=_POINTS_PER_INCH)
    return figure, figure.add_axes((left / width, bottom / whole, 1 - (left + right) / width, height / whole))


def wrapped(text: str, width: float) -> list[str]:
    """Lines that fit the width. Names are never cut short, since long ones tend to differ only at the end."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.wrap(printable, int(width / CHARACTER)) or [""]


def svg(plot: Plot, width: int, prefix: str) -> str:
    """An <svg> element that scales with its container. `prefix` keeps its ids apart from those of other plots."""
    drawn = io.StringIO()
    with _styled(prefix):
        plot.draw(width).savefig(drawn, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    text = drawn.getvalue()
    box = re.findall(r'viewBox="[^"]*"', text)[0]
    # What precedes the figure is a prologue and a style rule that would apply to the whole page.
    body = re.sub(r'<g id="[^"]*"', "<g", text[text.index('<g id="figure_1"') :])
    body = re.sub(r"(<text style=\"[^\"]*?)(?:; )?font-family:[^;\"]*", r"\1", body)
    return f'<svg {box} aria-hidden="true">' + re.sub(r"\s*\n\s*", " ", body)


def svg_image(plot: Plot, width: int) -> str:
    """The same as a file for an <img>, which inherits no style from its page."""
    style = "font-family: Helvetica, Arial, 'Liberation Sans', sans-serif; stroke-linejoin: round"
    spaces = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    return svg(plot, width, "image").replace("<svg ", f'<svg {spaces} style="{style}" ', 1)


def png(plot: Plot, footnote: str, scale: float = 2) -> bytes:
    """The plot with its title and a footnote, so that it can stand alone."""
    drawn = io.BytesIO()
    with _styled("png"):
        figure = plot.draw(WIDE)
        figure.text(0, 1.03, "\n".join(wrapped(plot.title, WIDE * 0.7)), va="bottom", size=15, weight="bold")
        figure.text(0, -0.04, "\n".join(wrapped(footnote, WIDE * 1.3)), va="top", size=10, color=GREY, linespacing=1.4)
        figure.savefig(drawn, format="png", dpi=scale * _POINTS_PER_INCH, bbox_inches="tight", pad_inches=0.2)
    return drawn.getvalue()


def figure_file(plot: Plot, form: str) -> bytes:
    """An SVG, PDF or PNG file with no title or caption, for a paper to supply. The same plot gives the same bytes."""
    drawn = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(form)
    with _styled(form):
        plot.draw(_PRINTED).savefig(drawn, format=form, dpi=300, bbox_inches="tight", metadata=undated)
    return drawn.getvalue()


@contextmanager
def _styled(salt: str) -> Iterator[None]:
    import matplotlib.style

    # "default" first, so that a user's matplotlibrc cannot turn on LaTeX or change the sizes.
    with _DRAWING, matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": salt}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing|Matplotlib currently does not support")
        yield
