"""One market over time: its price, what was forecast on each day that it was asked, and its outcome."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from forecast_assets.report.plots.canvas import BLUE, CHARACTER, GREY, INK, NARROW, SKY, VERMILION, Plot, frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# An instant, and a height from 0 to 1.
Mark = tuple[datetime, float]
_TICKS = (0, 0.25, 0.5, 0.75, 1)


@dataclass(frozen=True)
class MarketMarks:
    """`doubtful` quotes stay off the line. `chosen` are one forecaster's answers, and `tick` labels a height."""

    as_of: datetime
    market_label: str
    tick: Callable[[float], str]
    quotes: Sequence[Mark]
    doubtful: Sequence[Mark]
    forecasts: Sequence[Mark]
    chosen: Sequence[Mark]
    outcome: Sequence[Mark]


def price_history_plot(title: str, marks: MarketMarks, caption: str) -> Plot:
    # Hundreds of forecasters would otherwise put thousands of dots on the same few pixels.
    forecasts = sorted({(when, round(height * 200) / 200) for when, height in marks.forecasts})
    line = {"color": INK, "linewidth": 1.2, "marker": "o", "markersize": 3 if len(marks.quotes) < 60 else 0}
    layers: list[tuple[str, Sequence[Mark], dict]] = [
        (marks.market_label, marks.quotes, line | {"zorder": 3}),
        ("Doubtful quote", marks.doubtful, {"marker": "x", "markersize": 4, "color": GREY}),
        ("Forecasts", forecasts, {"marker": "o", "markersize": 8, "color": SKY, "alpha": 0.55, "mew": 0}),
        ("This forecaster", marks.chosen, {"marker": "D", "markersize": 8, "color": BLUE, "mec": "white", "zorder": 4}),
        ("Outcome", marks.outcome, {"marker": "*", "markersize": 14, "color": VERMILION, "zorder": 5}),
    ]
    layers = [layer for layer in layers if layer[1]]
    times = [marks.as_of, *(when for _, points, _ in layers for when, _ in points)]
    margin = max((max(times) - min(times)) / 25, timedelta(hours=12))

    def draw(width: int) -> Figure:
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

        labels, narrow = list(map(marks.tick, _TICKS)), width == NARROW
        left = 12 + CHARACTER * max(map(len, labels))
        figure, axes = frame(
            width, 170 if narrow else 230, left=left, top=20, bottom=78 if narrow and layers[3:] else 60
        )
        for label, points, style in layers:
            axes.plot(
                *zip(*points, strict=True), label=label, linestyle="-" if label == marks.market_label else "", **style
            )
        axes.set(xlim=(min(times) - margin, max(times) + margin), ylim=(-0.09, 1.09))
        axes.set_yticks(_TICKS, labels)
        axes.grid(axis="y")
        axes.axvline(asked := float(date2num(marks.as_of)), color=GREY, linewidth=1, linestyle="--", zorder=1)
        across = axes.get_xaxis_transform()
        axes.text(asked, 1.02, "asked", color=GREY, ha="center", va="bottom", transform=across)
        axes.xaxis.set_major_locator(days := AutoDateLocator(minticks=2, maxticks=5 if narrow else 9))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(days))
        figure.legend(loc="lower left", ncols=3 if narrow else 5)
        return figure

    def said(label: str, points: Sequence[Mark]) -> str:
        low, high = (marks.tick(end(height for _, height in points)) for end in (min, max))
        return f"{label}: {low}" if low == high else f"{label}: {low} to {high}"

    shown = "; ".join(said(label, points) for label, points, _ in layers)
    return Plot(title, f"{title}, from {min(times):%Y-%m-%d} to {max(times):%Y-%m-%d}. {shown}.", draw, caption)
