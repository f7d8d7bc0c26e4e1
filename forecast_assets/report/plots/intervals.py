"""Estimates with their intervals, one to a row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Literal

from forecast_assets.report.plots.canvas import (
    BLUE,
    CHARACTER,
    GREY,
    INK,
    LINE,
    NARROW,
    VERMILION,
    Plot,
    frame,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Tone = Literal["better", "worse", "better on dates", "worse on dates", "plain", "weak", "reference"]
Limits = tuple[float, float]

# The shape says all that the colour does.
_MARKS: dict[Tone, tuple[str, str, str]] = {
    "better": ("^", BLUE, BLUE),
    "worse": ("v", VERMILION, VERMILION),
    "better on dates": ("^", BLUE, "white"),
    "worse on dates": ("v", VERMILION, "white"),
    "plain": ("o", INK, INK),
    "weak": ("o", GREY, "white"),
    "reference": ("s", GREY, GREY),
}
_VALUE_WIDTH = 58


@dataclass(frozen=True)
class Estimate:
    label: str
    value: float
    low: float | None = None
    high: float | None = None
    tone: Tone = "plain"
    # An earlier value, drawn hollow and joined to this one.
    before: float | None = None
    # Shown before the label.
    rank: int | None = None

    @property
    def ranked_label(self) -> str:
        return f"{self.rank}. {self.label}" if self.rank else self.label


@dataclass(frozen=True)
class ValueAxis:
    """The horizontal axis. With no `limits` it fits the estimates, and `legend` names the tones."""

    label: str
    reference: float = 0
    style: str = "+z.3f"
    limits: Limits | None = None
    legend: Mapping[Tone, str] = field(default_factory=dict)


def verdict_tone(better: bool, established: bool) -> Tone:
    if established:
        return "better" if better else "worse"
    return "better on dates" if better else "worse on dates"


def interval_plot(title: str, estimates: Sequence[Estimate], scale: ValueAxis, caption: str = "") -> Plot:
    said = "; ".join(_in_words(estimate, scale) for estimate in estimates)
    data = [
        {"label": one.label, "value": one.value, "low": one.low, "high": one.high, "before": one.before}
        | {"rank": one.rank, "mark": scale.legend.get(one.tone)}
        for one in estimates
    ]
    return Plot(title, f"{title}. {scale.label} {said}.", partial(_draw, estimates, scale), caption, data)


def limits_of(estimates: Sequence[Estimate], reference: float = 0) -> Limits:
    """Room for every estimate and every interval but the weak ones, whose width would flatten the rest.

    If all are weak, the narrower half count.
    """
    firm = [estimate for estimate in estimates if estimate.tone != "weak"]
    if not firm:
        firm = sorted(estimates, key=lambda one: (one.high or 0) - (one.low or 0))[: len(estimates) // 2 + 1]
    ends = [end for estimate in firm for end in (estimate.low, estimate.high, estimate.before) if end is not None]
    values = [reference, *ends, *(estimate.value for estimate in estimates)]
    margin = 0.07 * (max(values) - min(values)) or 0.01
    return min(values) - margin, max(values) + margin


def _in_words(estimate: Estimate, scale: ValueAxis) -> str:
    interval = "" if estimate.low is None else f" ({estimate.low:{scale.style}} to {estimate.high:{scale.style}})"
    if estimate.before is not None:
        interval = f", from {estimate.before:{scale.style}}"
    meaning = scale.legend.get(estimate.tone)
    return f"{estimate.ranked_label}: {estimate.value:{scale.style}}{interval}{f', {meaning}' if meaning else ''}"


def _draw(estimates: Sequence[Estimate], scale: ValueAxis, width: int) -> Figure:
    longest = max(len(estimate.ranked_label) for estimate in estimates) * CHARACTER + 14
    # On a phone a long label goes above its interval, which would otherwise have no room left.
    above = width == NARROW and longest > 0.42 * width
    left = 14 if above else min(longest, 0.42 * width)
    labels = [wrapped(estimate.ranked_label, width - 8 if above else left) for estimate in estimates]
    heights = [LINE * len(lines) + (24 if above else 11) for lines in labels]
    tones = [tone for tone in scale.legend if any(estimate.tone == tone for estimate in estimates)]
    columns = 2 if width == NARROW and sum(len(scale.legend[tone]) for tone in tones) > 30 else 4
    axis_label = wrapped(scale.label, width - 10)
    top, bottom = 6 + 19 * -(-len(tones) // columns), 28 + LINE * len(axis_label)
    figure, axes = frame(width, sum(heights), left=left, top=top, right=_VALUE_WIDTH, bottom=bottom)
    inner = width - left - _VALUE_WIDTH
    _set_axis(axes, scale, scale.limits or limits_of(estimates, scale.reference), sum(heights), inner)
    middle = 0.5 if width == NARROW else (left + width - _VALUE_WIDTH) / 2 / width
    figure.text(middle, 4 / (top + sum(heights) + bottom), "\n".join(axis_label), ha="center", va="bottom", color=GREY)

    beside = axes.get_yaxis_transform()
    for estimate, lines, end, height in zip(estimates, labels, accumulate(heights), heights, strict=True):
        y = end - 12 if above else end - height / 2
        place = (
            {"y": y - 8, "va": "bottom", "bbox": {"color": "white", "pad": 0}} if above else {"y": y, "va": "center"}
        )
        axes.text((2 - left) / inner, s="\n".join(lines), transform=beside, **place)
        value = format(estimate.value, scale.style).replace("-", "\N{MINUS SIGN}")
        axes.text(1 + (_VALUE_WIDTH - 2) / inner, y, value, transform=beside, ha="right", va="center", color=GREY)
        _mark(axes, estimate, y)
    if tones:
        handles = [axes.plot([], [], linestyle="", label=scale.legend[tone], **_marker(tone))[0] for tone in tones]
        # Anchored, or it would move to the corner of a PNG that has a title above the figure.
        figure.legend(handles=handles, loc="upper left", bbox_to_anchor=(0, 1), ncols=columns)
    return figure


def _set_axis(axes: Axes, scale: ValueAxis, limits: Limits, height: float, inner: float) -> None:
    axes.set(xlim=limits, ylim=(height, 0), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.locator_params("x", nbins=max(3, int(inner / 62)), steps=[1, 2, 5, 10])
    axes.grid(axis="x")
    axes.axvline(scale.reference, color=GREY, linewidth=1, zorder=1)


def _mark(axes: Axes, estimate: Estimate, y: float) -> None:
    colour = _MARKS[estimate.tone][1]
    if estimate.low is not None and estimate.high is not None:
        least, most = axes.get_xlim()
        weight = 1 if estimate.tone == "weak" else 2
        axes.plot([max(estimate.low, least), min(estimate.high, most)], [y, y], color=colour, linewidth=weight)
        for beyond, edge, arrow in ((estimate.low < least, least, "<"), (estimate.high > most, most, ">")):
            if beyond:
                axes.plot(edge, y, marker=arrow, markersize=5, color=colour, clip_on=False)
    if estimate.before is not None:
        axes.plot([estimate.before, estimate.value], [y, y], ":", color=GREY, markevery=[0], **_marker("weak"))
    axes.plot(estimate.value, y, **_marker(estimate.tone))


def _marker(tone: Tone) -> dict:
    shape, edge, fill = _MARKS[tone]
    return {"marker": shape, "markeredgecolor": edge, "markerfacecolor": fill, "markersize": 9 if shape in "^v" else 7}
