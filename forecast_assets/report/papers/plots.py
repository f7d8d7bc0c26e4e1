"""The figure of each of the papers' analyses, made from the rows of its view."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from statistics import linear_regression

from forecast_assets.report.blocks import number, p_value, span
from forecast_assets.report.plots.canvas import Plot
from forecast_assets.report.plots.charts import Plane, Point, line_plot, reliability_plot
from forecast_assets.report.plots.intervals import Estimate, Tone, ValueAxis, interval_plot, limits_of, verdict_tone
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.papers import ASSOCIATION_WORDS, ASSOCIATIONS
from forecast_assets.utils.grouping import grouped

Rows = Sequence[Row]
_VERDICTS: dict[Tone, str] = {
    "better": "better",
    "worse": "worse",
    "better on dates": "better on these dates only",
    "worse on dates": "worse on these dates only",
    "plain": "undecided",
    "weak": "few events or dates, or no interval",
}
_STAGES = {"raw": "as answered", "walk-forward": "shrunk, walking forward", "time-blind": "shrunk, TIME-BLIND"}
_AXES = {
    "improvement": "Gain, %",
    "delta_weight": "Change in shrinkage, %",
    "score": "Dialogue score, %",
    "parameters_billions": "log10 of billions of parameters",
}
_TERMS = {
    "market_level": "asked one market at a time",
    "no_context": "no context",
    "has_context:days": "context, per day from it to the resolution",
}


def gains(title: str, label: str) -> Callable[[Rows], Iterator[Plot]]:
    """Plots of each row's gain. `title` and `label` are templates that a row fills in."""
    return lambda rows: _differences(rows, title, label.format_map)


def by_version(column: str, axis: str) -> Callable[[Rows], Iterator[Plot]]:
    """Plots of a column over the versions of each learner's prompt."""

    def plots(rows: Rows) -> Iterator[Plot]:
        lines = {
            _learner(learner, versions): [Point(row["number"], row[column]) for row in versions]
            for learner, versions in grouped(rows, "learner").items()
        }
        return _lines(lines, Plane("Version of the prompt", axis))

    return plots


def snapshot_model(rows: Rows) -> Iterator[Plot]:
    for pipeline, terms in grouped(rows, "pipeline").items():
        estimates = [
            Estimate(_TERMS.get(row["term"]) or row["term"], row["gain"], row["low"], row["high"], _weak_or_plain(row))
            for row in terms
            if row["gain"] is not None
        ]
        if estimates:
            caption = f"Against: {terms[0]['reference']}. {terms[0]['n']:,} forecasts in {terms[0]['events']:,} events."
            scale = ValueAxis("Gain in Brier. Right is better.", legend={"weak": "too little data"})
            yield interval_plot(f"The gain from each term (context: {pipeline})", estimates, scale, caption)


def staleness(points: Rows) -> Iterator[Plot]:
    lines = {
        name: [Point(row["day"], row["brier"], row["low"], row["high"], row["fitted"]) for row in days]
        for name, days in grouped(points, "forecaster").items()
        if days[0]["fitted"] is not None
    }
    if lines:
        days = [point.x for line in lines.values() for point in line]
        margin = max(timedelta(1), (max(days) - min(days)) / 25)
        plane = Plane("", "Brier. Down is better.", x_limits=(min(days) - margin, max(days) + margin))
        slopes = {row["forecaster"]: _slope(row) for row in points}
        yield from (replace(plot, caption=slopes[plot.title]) for plot in _lines(lines, plane))


def convergence(rows: Rows) -> Iterator[Plot]:
    return _differences(rows, "{forecaster} against {against} ({method})", lambda row: _STAGES[row["stage"]])


def shrinkage(rows: Rows) -> Iterator[Plot]:
    for split, methods in grouped((row for row in rows if row["shrunk_brier"] is not None), "split").items():
        estimates = [
            Estimate(row["forecaster"], 0.25 - row["shrunk_brier"], before=0.25 - row["brier"]) for row in methods
        ]
        scale = ValueAxis("Lead over a coin on held-out cases. Right is better.")
        yield interval_plot(f"As answered, and {_STAGES[split]}", estimates, scale)


def conversation_rounds(rows: Rows) -> Iterator[Plot]:
    def point(row: Row) -> Point:
        # The interval is that of the gain, so it is drawn from the first round's Brier.
        low, high = (None if row[end] is None else row["brier"] + row["gain"] - row[end] for end in ("high", "low"))
        return Point(row["round"], row["brier"], low, high)

    lines = {name: list(map(point, rounds)) for name, rounds in grouped(rows, "forecaster").items()}
    return _lines(lines, Plane("Round", "Brier. Down is better."))


def conversation_models(rows: Rows) -> Iterator[Plot]:
    for split, models in grouped(rows, "split").items():
        for x, y in ASSOCIATIONS:
            known = sorted((row for row in models if None not in (row[x], row[y])), key=lambda row: row[x])
            by_split = "delta_weight" in (x, y)
            # Size and score are the same in both splits, and are drawn once.
            if len({row[x] for row in known}) < 2 or (not by_split and models[0]["time_blind"]):
                continue
            across = [math.log10(row[x]) if x == "parameters_billions" else 100 * row[x] for row in known]
            slope, intercept = linear_regression(across, [100 * row[y] for row in known])
            points = [
                Point(at, 100 * row[y], fitted=intercept + slope * at) for at, row in zip(across, known, strict=True)
            ]
            title = f"{ASSOCIATION_WORDS[y].capitalize()} against {ASSOCIATION_WORDS[x]}"
            title = f"{title} ({split})" if by_split else title
            caption = f"From left to right: {', '.join(row['model'] for row in known)}."
            yield line_plot(title, points, Plane(_AXES[x], _AXES[y]), caption)


def prompt_reliability(rows: Rows) -> Iterator[Plot]:
    for learner, bins in grouped(rows, "learner").items():
        yield reliability_plot(_learner(learner, bins), bins, f"{sum(row['n'] for row in bins):,} forecasts.")


def final_prompts(rows: Rows) -> Iterator[Plot]:
    return _differences(rows, "The final prompt against the initial one", lambda row: _learner(row["learner"], [row]))


def prompt_versions(rows: Rows) -> Iterator[Plot]:
    for measure, column, label, axis in (
        ("brier", "gain", "Brier", "Gain. Up is better."),
        ("probability", "estimate", "probability", "Change in probability"),
    ):
        lines = {}
        for learner, versions in grouped((row for row in rows if row["measure"] == measure), "learner").items():
            points = [Point(r["number"], r[column], r["low"], r["high"]) for r in versions if r[column] is not None]
            if points:
                lines[f"{_learner(learner, versions)}: {label}"] = [Point(0, 0), *points]
        yield from _lines(lines, Plane("Version of the prompt", axis, reference=0))


def _tone(row: Row) -> Tone:
    if (established := " is better" in row["verdict"]) or " did better on " in row["verdict"]:
        return verdict_tone(row["gain"] > 0, established)
    return _weak_or_plain(row)


def _weak_or_plain(row: Row) -> Tone:
    """An estimate with no interval would otherwise look like a very exact one."""
    return "weak" if row["low"] is None or row["few_events"] or row["caveat"] else "plain"


def _slope(row: Row) -> str:
    if row["slope"] is None:
        return ""
    gain = f"Gain of {number(-row['slope'], '+z.4f')} per 30 days"
    if row["p_holm"] is None:
        return f"{gain}."
    return f"{gain} ({span(-row['slope_high'], -row['slope_low'])}; Holm p {p_value(row['p_holm'])})."


def _learner(name: str, rows: Rows) -> str:
    return f"{name} (TIME-BLIND)" if any(row["time_blind"] for row in rows) else name


def _differences(rows: Rows, title: str, label: Callable[[Row], str]) -> Iterator[Plot]:
    """A plot on one common scale for each title that the rows fill in."""
    panels: dict[str, list[Estimate]] = {}
    for row in rows:
        if (value := row["gain"]) is not None:
            estimate = Estimate(label(row), value, row["low"], row["high"], _tone(row))
            panels.setdefault(title.format_map(row), []).append(estimate)
    limits = limits_of([estimate for estimates in panels.values() for estimate in estimates])
    scale = ValueAxis("Gain in Brier. Right is better.", limits=limits, legend=_VERDICTS)
    return (interval_plot(name, estimates, scale) for name, estimates in panels.items())


def _lines(lines: dict[str, list[Point]], plane: Plane) -> Iterator[Plot]:
    """A plot on one common scale for each line."""
    if every := [Estimate("", point.y, point.low, point.high) for line in lines.values() for point in line]:
        limits = limits_of(every, every[0].value if plane.reference is None else plane.reference)
        yield from (line_plot(name, line, replace(plane, y_limits=limits)) for name, line in lines.items())
