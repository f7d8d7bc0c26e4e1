"""Where the scores come from: calibration, slices of the cases, and the months."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from forecast_assets.evaluation.caveats import counted
from forecast_assets.rendering.blocks import (
    Block,
    Heading,
    Notes,
    PageSection,
    Plots,
    Row,
    TableBlock,
    count,
    figure,
    grouped,
    interval,
    signed,
    table,
    text,
)
from forecast_assets.rendering.canvas import Plot
from forecast_assets.rendering.charts import Plane, Point, line_plot, reliability_plot
from forecast_assets.rendering.intervals import Estimate, Scale, interval_plot, limits_of
from forecast_assets.report.results import MARKET, PublishedResults, price_age
from forecast_assets.report.standings import named

MOST_PANELS = 9
MOST_SLICES = 12
_OTHER_SLICES = {
    "odds": "With and without odds quoted in the evidence",
    "price": "By the soundness of the price",
    "release": "Before and after the model's release",
    "maturity": "Matured and early cases",
}


@dataclass(frozen=True)
class Measure:
    """What a panel shows: skill if two or more of its slices have prices, or else the plain Brier score."""

    name: str
    label: str
    reference: float
    style: str

    def estimates(self, results: PublishedResults, rows: Sequence[Row]) -> list[Estimate]:
        skill = self.name == "skill"
        return [
            Estimate(
                row["slice"],
                row[self.name],
                low=row["skill_low"] if skill else None,
                high=row["skill_high"] if skill else None,
                tone="weak" if row["priced_events" if skill else "events"] < results.settings.min_events else "plain",
            )
            for row in rows
            if row[self.name] is not None
        ]


SKILL = Measure("skill", "Skill", 0, "+z.3f")
BRIER = Measure("brier", "Brier", 0.25, ".3f")
Panels = dict[str, list[Estimate]]


def calibration(results: PublishedResults) -> PageSection:
    bins = grouped(results.rows("reliability", "bin"), "forecaster")
    shown, omitted = _featured(results)
    plots = [
        reliability_plot(
            results.label(row["forecaster"]),
            bins[row["forecaster"]],
            f"Calibration error (ECE) {row['ece']:.3f} on {counted(row['n'], 'case')}.",
        )
        for row in shown
    ]
    reading = (
        "Of the forecasts near each probability, how many came true? A calibrated forecaster follows the diagonal. "
        "A point's area grows with its number of cases, and small points are noisy. Each curve is on that "
        "forecaster's own cases."
    )
    rows = [row for name in results.by_name for row in bins.get(name, ())]
    fields = (named(results), figure("Forecast", "mean_probability", ".3f"), figure("Resolved YES", "yes_rate", ".3f"))
    figures = table("The bins", rows, (*fields, count("Cases", "n")), folded=True)
    return PageSection("reliability", "Reliability", [reading, Plots(plots), omitted, figures])


def slices(results: PublishedResults) -> PageSection:
    others = [_figures(results, name, title) for name, title in _OTHER_SLICES.items() if _divides(results, name)]
    blocks: list[Block] = [
        f"For exploring: no correction is made for the many looks. {_reading(results)}",
        Heading("By domain"),
        *_panels(results, "domain", _slice_plots),
        _figures(results, "domain", "Figures by domain"),
        Heading("By horizon"),
        "The time from the forecast to the market's scheduled close.",
        *_panels(results, "horizon", _slice_plots),
        _figures(results, "horizon", "Figures by horizon"),
        *_sources(results),
        _featured(results)[1],
    ]
    if others:
        blocks += [Heading("Other slices"), *others]
    return PageSection("slices", "Domain and horizon", blocks)


def trend(results: PublishedResults) -> PageSection:
    if not _divides(results, "month"):
        return PageSection("trend", "Trend", ["The scored cases all lie in one month, so there is no trend yet."])
    reading = f"By the month in which the forecast was due. {_reading(results)}"
    return PageSection(
        "trend",
        "Trend",
        [
            reading,
            *_panels(results, "month", _month_plots),
            _figures(results, "month", "Figures by month"),
            _featured(results)[1],
        ],
    )


def _divides(results: PublishedResults, dimension: str) -> bool:
    return len({row["slice"] for row in results.slices if row["dimension"] == dimension}) > 1


def _sources(results: PublishedResults) -> Iterator[Block]:
    if _divides(results, "source"):
        yield Heading("By source")
        yield from _panels(results, "source", _slice_plots)
        yield _figures(results, "source", "Figures by source")


def _reading(results: PublishedResults) -> str:
    skill = (
        f"Positive skill beats the market, and bars are {results.confidence} clustered intervals. "
        f"{price_age(results.board)} "
    )
    return (skill if any(row["priced_n"] for row in results.board) else "") + (
        "Where skill cannot be broken down, a plot shows the plain Brier score, which also moves with the questions' "
        "difficulty. Its line at 0.25 is a coin. "
        f"Hollow points rest on fewer than {results.settings.min_events} events, and their bars may run off the plot."
    )


def _featured(results: PublishedResults) -> tuple[list[Row], Notes]:
    """The forecasters that get a panel of their own, and a note on the rest. The coin's would show nothing."""
    rows = [row for row in results.scored if row["forecaster"] != "coin"] or results.scored
    if len(rows) <= MOST_PANELS:
        return rows, Notes([])
    market = [row for row in rows if row["forecaster"] == MARKET]
    others = [row for row in rows if row["forecaster"] != MARKET][: MOST_PANELS - len(market)]
    which = f"the first {len(others)} forecasters on the leaderboard{' and the market' if market else ''}"
    return others + market, Notes([f"The plots show {which}. The tables have all {len(results.scored)}."])


def _panels(
    results: PublishedResults, dimension: str, plots: Callable[[Panels, Measure], list[Plot]]
) -> Iterator[Block]:
    rows = [row for row in results.slices if row["dimension"] == dimension]
    if dimension != "month":
        sizes = {name: sum(row["n"] for row in part) for name, part in grouped(rows, "slice").items()}
        largest = sorted(sizes, key=lambda name: -sizes[name])[:MOST_SLICES]
        rows = [row for row in rows if row["slice"] in largest]
        if len(sizes) > MOST_SLICES:
            yield f"The plots show the {MOST_SLICES} largest of {len(sizes)} {dimension}s."
    parts = grouped(rows, "forecaster")
    panels: dict[Measure, Panels] = {SKILL: {}, BRIER: {}}
    for row in _featured(results)[0]:
        name = row["forecaster"]
        for measure in (BRIER,) if name == MARKET else (SKILL, BRIER):
            if len(estimates := measure.estimates(results, parts.get(name, ()))) > 1:
                panels[measure][results.label(name)] = estimates
                break
    drawn = [plot for measure, some in panels.items() if some for plot in plots(some, measure)]
    yield Plots(drawn) if drawn else f"No forecaster has scored cases in more than one {dimension}."


def _slice_plots(panels: Panels, measure: Measure) -> list[Plot]:
    limits = limits_of([estimate for estimates in panels.values() for estimate in estimates], measure.reference)
    label = f"{measure.label}. {'Right' if measure is SKILL else 'Left'} is better."
    scale = Scale(label, measure.reference, measure.style, limits)
    return [interval_plot(f"{name}: {measure.label}", estimates, scale) for name, estimates in panels.items()]


def _month_plots(panels: Panels, measure: Measure) -> list[Plot]:
    every = [estimate for estimates in panels.values() for estimate in estimates]
    months = [_month(estimate) for estimate in every]
    margin = max(timedelta(28), (max(months) - min(months)) / 25)
    label = f"{measure.label}. {'Up' if measure is SKILL else 'Down'} is better."
    span = (min(months) - margin, max(months) + margin)
    plane = Plane("", label, measure.reference, span, limits_of(every, measure.reference))
    return [
        line_plot(
            f"{name}: {measure.label}",
            [Point(_month(e), e.value, e.low, e.high, weak=e.tone == "weak") for e in estimates],
            plane,
        )
        for name, estimates in panels.items()
    ]


def _month(estimate: Estimate) -> date:
    return date.fromisoformat(f"{estimate.label}-01")


def _figures(results: PublishedResults, dimension: str, title: str) -> TableBlock:
    parts = grouped((row for row in results.slices if row["dimension"] == dimension), "forecaster")
    fields = (
        *(named(results), text("Slice", "slice"), count("Cases", "n"), count("Events", "events")),
        *(figure("Brier", "brier"), count("Priced cases", "priced_n"), signed("Skill", "skill")),
        *(interval(results.confidence, "skill_"), figure("Price age, days", "price_age_days", ".1f")),
    )
    return table(title, [row for name in results.by_name for row in parts.get(name, ())], fields, folded=True)
