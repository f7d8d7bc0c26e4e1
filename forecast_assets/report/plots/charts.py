"""Plots with two numeric axes: lines, reliability curves and lettered points. And the funnel's bars."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from forecast_assets.report.plots.canvas import BLUE, GREY, INK, NARROW, SKY, VERMILION, Plot, frame, wrapped
from forecast_assets.report.plots.intervals import Limits

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Steps from 0 to 1 in a plot of two forecasters' answers, and the marks of its two kinds of case.
_CELLS = 50
_KINDS = (("^", BLUE), ("v", VERMILION))


@dataclass(frozen=True)
class Point:
    """`fitted` is a line's value here, and `low` and `high` are then its band. A `weak` point is drawn hollow."""

    x: Any
    y: float
    low: float | None = None
    high: float | None = None
    fitted: float | None = None
    weak: bool = False
    label: str = ""


@dataclass(frozen=True)
class Plane:
    x_label: str
    y_label: str
    reference: float | None = None
    x_limits: tuple[Any, Any] | None = None
    y_limits: Limits | None = None


def line_plot(title: str, points: Sequence[Point], plane: Plane, caption: str = "") -> Plot:
    """Points joined in order, with their intervals. Or, if they have `fitted`, scattered around that line."""

    def draw(width: int) -> Figure:
        figure, axes = _plane(width, plane)
        if fitted := [point for point in points if point.fitted is not None]:
            _fitted_line(axes, fitted)
        else:
            for a, b in pairwise(points):
                if _adjacent(a, b):
                    axes.plot([a.x, b.x], [a.y, b.y], color=BLUE, linewidth=1.2)
            _whiskers(axes, points)
        _dots(axes, points, size=3 if len(points) > 30 else 5)
        _tick_x(axes, plane.x_limits or (points[0].x, points[-1].x), width)
        return figure

    first, last, values = points[0], points[-1], [point.y for point in points]
    alt = (
        f"{title}. {plane.y_label} goes from {first.y:.4g} at {first.x} to {last.y:.4g} at {last.x}, "
        f"and lies between {min(values):.4g} and {max(values):.4g}."
    )
    return Plot(title, alt, draw, caption, _data(points, plane))


def reliability_plot(
    title: str, bins: Sequence[dict[str, Any]], caption: str, y_label: str = "Share that resolved YES"
) -> Plot:
    said, happened, counts = ([row[name] for row in bins] for name in ("mean_probability", "yes_rate", "n"))

    def draw(width: int) -> Figure:
        plane = Plane("Forecast probability", y_label, None, (-0.05, 1.05), (-0.07, 1.07))
        figure, axes = _plane(width, plane, height=200 if width == NARROW else 340)
        axes.set(xticks=[0, 0.25, 0.5, 0.75, 1], yticks=[0, 0.25, 0.5, 0.75, 1])
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
        axes.plot(said, happened, color=BLUE, linewidth=1.2)
        areas = [8 + 220 * count / max(counts) for count in counts]
        axes.scatter(said, happened, areas, color=BLUE, edgecolors="white", linewidths=0.6, zorder=3)
        return figure

    data = [{name: row[name] for name in ("mean_probability", "yes_rate", "n")} for row in bins]
    bins_in_words = (
        f"{p:.0%} came true {y:.0%} of {n:,} times" for p, y, n in zip(said, happened, counts, strict=True)
    )
    return Plot(title, f"Reliability of {title}: {'; '.join(bins_in_words)}.", draw, caption, data)


def agreement_plot(title: str, answers: Mapping[str, Any], plane: Plane, caption: str) -> Plot:
    """Two forecasters' answers from 0 to 1. `answers` has an array of (x, y) rows for each of up to two kinds of case.

    Equal answers are common, so those that nearly coincide make one point, whose area grows with their number.
    """
    import numpy as np

    cells = {
        kind: np.unique(np.round(xy * _CELLS) / _CELLS, axis=0, return_counts=True) for kind, xy in answers.items()
    }
    most = max(4, *(counts.max(initial=0) for _, counts in cells.values()))

    def draw(width: int) -> Figure:
        side = min(width - 92, 360)
        figure, axes = frame(width, side, left=68, top=26, right=width - 68 - side, bottom=62)
        ticks = [0, 0.25, 0.5, 0.75, 1]
        axes.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04), xticks=ticks, yticks=ticks)
        axes.set(xlabel="\n".join(wrapped(plane.x_label, side)[:2]), ylabel="\n".join(wrapped(plane.y_label, side)[:2]))
        axes.grid()
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
        for (kind, (places, counts)), (shape, colour) in zip(cells.items(), _KINDS, strict=False):
            style: dict[str, Any] = {"marker": shape, "color": colour, "alpha": 0.6, "markeredgewidth": 0}
            axes.plot([], [], linestyle="", label=kind, markersize=7, **style)
            # A few sizes, since the markers of one size are written once.
            sizes = np.round((7 if len(places) < 300 else 5) + 10 * np.sqrt((counts - 1) / most))
            for size in np.unique(sizes):
                axes.plot(*places[sizes == size].T, linestyle="", markersize=size, **style)
        if len(cells) > 1:
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
        return figure

    every = np.concatenate(list(answers.values()))
    alt = f"{title}. On {len(every):,} cases, they differ by {abs(np.diff(every)).mean():.3f} on average."
    data = [
        {"kind": kind, "x": x, "y": y, "cases": count}
        for kind, (places, counts) in cells.items()
        for (x, y), count in zip(places.tolist(), counts.tolist(), strict=True)
    ]
    return Plot(title, alt, draw, caption, data)


def cost_plot(title: str, points: Sequence[Point], plane: Plane) -> Plot:
    """Lettered points on a logarithmic axis of dollars."""

    def draw(width: int) -> Figure:
        from matplotlib.ticker import LogLocator, NullLocator

        figure, axes = _plane(width, plane, height=300 if width == NARROW else 360)
        least, most = min(point.x for point in points) / 2, max(point.x for point in points) * 2
        axes.set(xscale="log", xlim=(least, most))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if most / least < 60 else (1,), numticks=6))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter("${x:,g}")
        axes.margins(y=0.1)
        _whiskers(axes, points)
        _dots(axes, points, size=7)
        _letters(axes, points)
        return figure

    said = "; ".join(f"{point.label}: {point.y:.3f} for ${point.x:.3g}" for point in points)
    return Plot(title, f"{plane.y_label} against {plane.x_label}. {said}.", draw, data=_data(points, plane))


def funnel_plot(title: str, steps: Sequence[tuple[str, int]]) -> Plot:
    """Each step's label, and a bar for the cases that are left after it."""

    def draw(width: int) -> Figure:
        figure, axes = frame(width, 40 * len(steps), left=2, top=2, right=2, bottom=2)
        axes.set(xlim=(0, steps[0][1]), ylim=(len(steps), 0))
        axes.set_axis_off()
        for place, (label, left) in enumerate(steps):
            axes.barh(place + 0.68, left, 0.36, color=BLUE if place == len(steps) - 1 else SKY)
            axes.text(0, place + 0.38, label)
            axes.text(steps[0][1], place + 0.38, f"{left:,}", ha="right")
        return figure

    alt = f"{title}. {'; '.join(f'{label}: {left:,}' for label, left in steps)}."
    return Plot(title, alt, draw, data=[{"step": label, "cases_left": left} for label, left in steps])


def _data(points: Sequence[Point], plane: Plane) -> list[dict[str, Any]]:
    return [
        {"label": point.label or None, plane.x_label or "x": point.x, plane.y_label or "y": point.y}
        | {"low": point.low, "high": point.high, "fitted": point.fitted, "hollow": point.weak}
        for point in points
    ]


def _plane(width: int, plane: Plane, height: int | None = None) -> tuple[Figure, Axes]:
    figure, axes = frame(width, height or (150 if width == NARROW else 240), left=68, top=8, right=24)
    # Setting a limit to None would freeze it at 0 to 1.
    limits = {name: ends for name, ends in (("xlim", plane.x_limits), ("ylim", plane.y_limits)) if ends}
    axes.set(xlabel=plane.x_label, ylabel=plane.y_label, **limits)
    axes.locator_params("y", nbins=5, steps=[1, 2, 5, 10])
    axes.grid()
    if plane.reference is not None:
        axes.axhline(plane.reference, color=GREY, linewidth=1)
    return figure, axes


def _adjacent(a: Point, b: Point) -> bool:
    """A line across months that have no cases would invent a trend."""
    return not isinstance(a.x, date) or (b.x - a.x).days <= 31


def _columns(points: Sequence[Point], *names: str) -> list[list[Any]]:
    return [[getattr(point, name) for point in points] for name in names]


def _dots(axes: Axes, points: Sequence[Point], size: float) -> None:
    for weak, fill in ((False, BLUE), (True, "white")):
        chosen = [point for point in points if point.weak == weak]
        axes.plot(*_columns(chosen, "x", "y"), "o", color=BLUE, markerfacecolor=fill, markersize=size)


def _letters(axes: Axes, points: Sequence[Point]) -> None:
    """Puts each label in the nearest free place, with a line to its point."""
    axes.autoscale_view()
    places = list(axes.transData.transform([(point.x, point.y) for point in points]))
    turns = [(math.cos(turn * math.pi / 4), math.sin(turn * math.pi / 4)) for turn in (0, 4, 1, 3, 5, 7, 2, 6)]
    offsets = [(reach * across, reach * up) for reach in (14, 26, 38) for across, up in turns]
    for point, place in zip(points, places[:], strict=True):
        inside = [offset for offset in offsets if axes.bbox.contains(*(place + offset))]
        offset = max(inside, key=lambda offset: min(13, *(math.dist(place + offset, other) for other in places)))
        places.append(place + offset)
        line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.6, "shrinkA": 0, "shrinkB": 3}
        style: dict[str, Any] = {"ha": "center", "va": "center", "weight": "bold", "bbox": {"visible": False, "pad": 0}}
        axes.annotate(point.label, (point.x, point.y), offset, textcoords="offset points", arrowprops=line, **style)


def _whiskers(axes: Axes, points: Sequence[Point]) -> None:
    if known := [point for point in points if point.low is not None]:
        x, low, high = _columns(known, "x", "low", "high")
        axes.vlines(x, low, high, color=SKY, linewidth=2, zorder=1.8)


def _fitted_line(axes: Axes, points: Sequence[Point]) -> None:
    if known := [point for point in points if point.low is not None]:
        x, low, high = _columns(known, "x", "low", "high")
        axes.fill_between(x, low, high, color=SKY, alpha=0.4, linewidth=0)
    axes.plot(*_columns(points, "x", "fitted"), color=INK, linewidth=1.5, zorder=3)


def _tick_x(axes: Axes, span: tuple[Any, Any], width: int) -> None:
    from matplotlib.dates import DateFormatter, MonthLocator, date2num
    from matplotlib.ticker import MaxNLocator

    most = 3 if width == NARROW else 7
    if not isinstance(span[0], date):
        axes.xaxis.set_major_locator(MaxNLocator(2 * most, integer=True, min_n_ticks=1))
    elif (days := (span[1] - span[0]).days) >= 55:
        months = math.ceil(days / 30 / most)
        step = next((step for step in (1, 2, 3, 4, 6, 12) if step >= months), None)
        axes.xaxis.set_major_locator(MonthLocator(range(1, 13, step)) if step else MonthLocator(interval=months))
        axes.xaxis.set_major_formatter(DateFormatter("%b %Y"))
    else:
        axes.set_xticks([date2num(span[0]) + day for day in range(0, days + 1, math.ceil((days + 1) / most))])
        axes.xaxis.set_major_formatter(DateFormatter("%d %b\n%Y"))
