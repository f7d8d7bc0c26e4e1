"""Where the scores come from: calibration, slices of the cases, and the months."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from forecast_assets.report.blocks import (
    NAME,
    Block,
    Heading,
    Notes,
    PageSection,
    Plots,
    TableBlock,
    count,
    figure,
    interval,
    signed,
    table,
    text,
)
from forecast_assets.report.caveats import bars_meaning
from forecast_assets.report.plots.canvas import Plot
from forecast_assets.report.plots.charts import Plane, Point, line_plot, reliability_plot
from forecast_assets.report.plots.distributions import pit_plot
from forecast_assets.report.plots.intervals import Estimate, Tone, ValueAxis, interval_plot, limits_of
from forecast_assets.report.results import Results, featured
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.results import MARKET
from forecast_assets.utils.grouping import grouped
from forecast_assets.utils.phrases import counted

MOST_PANELS = 9
MOST_SLICES = 12
COIN_BRIER = 0.25
_OTHER_SLICES = {
    "options": "By the number of options",
    "type": "Numbers and dates",
    "odds": "With and without odds quoted in the evidence",
    "price": "By the soundness of the price",
    "release": "Before and after the model's release",
    "maturity": "Matured and early cases",
}


@dataclass(frozen=True)
class Measure:
    """What a panel shows: skill if two or more of its slices have prices, or else a measure that needs none."""

    label: str
    higher_is_better: bool = True

    def estimates(self, results: Results, rows: Sequence[Row]) -> list[Estimate]:
        def tone(events: int) -> Tone:
            return "weak" if events < results.settings.min_events else "plain"

        if self is SKILL:
            return [
                Estimate(row["slice"], row["skill"], row["skill_low"], row["skill_high"], tone(row["priced_events"]))
                for row in rows
                if row["skill"] is not None
            ]
        values = (COIN_BRIER - row["loss"] if self is OVER_COIN else row["loss"] for row in rows)
        return [
            Estimate(row["slice"], value, tone=tone(row["events"])) for row, value in zip(rows, values, strict=True)
        ]


SKILL, OVER_COIN = Measure("Skill"), Measure("Lead over a coin")
Panels = dict[str, list[Estimate]]


def _without_prices(results: Results) -> Measure:
    """Only on yes/no questions does a coin score the same in every case."""
    return OVER_COIN if results.question_type == "binary" else Measure(f"Mean {results.words.loss}", False)


def calibration(results: Results) -> PageSection:
    blocks = _pit_histograms(results) if results.question_type == "numeric" else _reliability_curves(results)
    return PageSection("reliability", "Reliability", [*blocks, _note_on_selection(results)])


def _reliability_curves(results: Results) -> Iterator[Block]:
    rows, binary = results.featured_rows("all_reliability", "bin"), results.question_type == "binary"
    bins = grouped(rows, "forecaster")
    counts, outcome = ("cases", "resolved YES") if binary else ("options", "came true")
    yield (
        "Of the forecasts near each probability, how many came true? A calibrated forecaster follows the diagonal. "
        f"A point's area grows with its number of {counts}, and small points are noisy. Each curve is on that "
        "forecaster's own cases." + ("" if binary else " Every option counts as a forecast.")
    )
    plots = []
    for row in _plotted(results):
        caption = f"Calibration error (ECE) {row['ece']:.3f} on {counted(row['n'], 'case')}."
        plots.append(reliability_plot(row["forecaster"], bins[row["forecaster"]], caption, f"Share that {outcome}"))
    yield Plots(plots)
    share = figure("Resolved YES" if binary else "Came true", "yes_rate", ".3f")
    fields = (NAME, figure("Forecast", "mean_probability", ".3f"), share, count(counts.capitalize(), "n"))
    yield table("The bins", rows, fields, folded=True)


def _pit_histograms(results: Results) -> Iterator[Block]:
    bins = grouped(results.featured_rows("all_reliability", "bin"), "forecaster")
    yield (
        "Where each outcome fell in the forecast's distribution (the PIT). A calibrated forecaster's bars are level. "
        "Tall bars at both ends mean that its intervals are too narrow, and a slope that it is biased."
    )
    plots = []
    for row in _plotted(results):
        verdict = "" if row["coverage_verdict"] == "undecided" else f": {row['coverage_verdict']}"
        caption = f"{counted(row['n'], 'case')}, {row['coverage']:.0%} in its 80% interval{verdict}."
        plots.append(pit_plot(row["forecaster"], bins[row["forecaster"]], caption))
    yield Plots(plots)


def slices(results: Results) -> PageSection:
    others = [_figures(results, name, title) for name, title in _OTHER_SLICES.items() if _has_several(results, name)]
    instead = _without_prices(results).label
    skills = SKILL.estimates(results, results.featured_rows("all_slices", "position"))
    blocks: list[Block] = [
        f"For exploring: no correction is made for the many looks.{bars_meaning(results, skills)} Where "
        f"skill cannot be broken down, a plot shows the {instead[0].lower()}{instead[1:]}, which also moves with the "
        f"questions' difficulty. Hollow points rest on fewer than {results.settings.min_events} events.",
        Heading("By domain"),
        *_panels(results, "domain"),
        Heading("By horizon"),
        "The time from the forecast to the market's scheduled close.",
        *_panels(results, "horizon"),
    ]
    if _has_several(results, "source"):
        blocks += [Heading("By source"), *_panels(results, "source")]
    if others:
        blocks += [Heading("Other slices"), *others]
    return PageSection("slices", "Domain and horizon", blocks)


def trend(results: Results) -> PageSection:
    if not _has_several(results, "month"):
        return PageSection("trend", "Trend", ["The scored cases all lie in one month, so there is no trend yet."])
    reading = "The same by the month in which the forecast was due. Up is better, unless a plot says otherwise."
    return PageSection("trend", "Trend", [reading, *_panels(results, "month")])


def _has_several(results: Results, dimension: str) -> bool:
    return len({row["slice"] for row in _slices(results, dimension)}) > 1


def _slices(results: Results, dimension: str) -> list[Row]:
    return [row for row in results.featured_rows("all_slices", "position") if row["dimension"] == dimension]


def _plotted(results: Results) -> list[Row]:
    """The forecasters that get a panel of their own. Of the baselines, the market's says most."""
    if len(results.scored) <= MOST_PANELS:
        return [row for row in results.scored if row["forecaster"] != "coin"] or results.scored
    rows = [
        row for row in results.featured() if row["n"] and (row["role"] != "baseline" or row["forecaster"] == MARKET)
    ]
    return featured(rows, MOST_PANELS)


def _note_on_selection(results: Results) -> Notes:
    plotted, tabled, total = len(_plotted(results)), len(results.featured()), len(results.board)
    note = (
        f"Of the {total:,} forecasters, this section and the next two plot {plotted} and tabulate {tabled}: the "
        "leaders, the baselines and your own. The views `all_reliability` and `all_slices` have them all."
    )
    return Notes([note] if len(results.scored) > MOST_PANELS else [])


def _panels(results: Results, dimension: str) -> Iterator[Block]:
    """A small plot for each forecaster, and then the table of their figures."""
    rows, plots = _slices(results, dimension), _month_plots if dimension == "month" else _slice_plots
    if dimension != "month":
        sizes = {name: sum(row["n"] for row in part) for name, part in grouped(rows, "slice").items()}
        largest = sorted(sizes, key=lambda name: -sizes[name])[:MOST_SLICES]
        rows = [row for row in rows if row["slice"] in largest]
        if len(sizes) > MOST_SLICES:
            yield f"The plots show the {MOST_SLICES} largest of {len(sizes)} {dimension}s."
    parts = grouped(rows, "forecaster")
    instead = _without_prices(results)
    panels: dict[Measure, Panels] = {SKILL: {}, instead: {}}
    for row in _plotted(results):
        name = row["forecaster"]
        for measure in (instead,) if name == MARKET else (SKILL, instead):
            if len(estimates := measure.estimates(results, parts.get(name, ()))) > 1:
                panels[measure][name] = estimates
                break
    drawn = [plot for measure, some in panels.items() if some for plot in plots(some, measure)]
    yield Plots(drawn) if drawn else f"No forecaster has scored cases in more than one {dimension}."
    yield _figures(results, dimension, f"Figures by {dimension}")


def _slice_plots(panels: Panels, measure: Measure) -> list[Plot]:
    limits = limits_of([estimate for estimates in panels.values() for estimate in estimates])
    scale = ValueAxis(f"{measure.label}. {'Right' if measure.higher_is_better else 'Left'} is better.", limits=limits)
    return [interval_plot(name, estimates, scale) for name, estimates in panels.items()]


def _month_plots(panels: Panels, measure: Measure) -> list[Plot]:
    every = [estimate for estimates in panels.values() for estimate in estimates]
    months = [_month_point(estimate).x for estimate in every]
    margin = max(timedelta(28), (max(months) - min(months)) / 25)
    span = (min(months) - margin, max(months) + margin)
    caption = "" if measure.higher_is_better else "Down is better."
    plane = Plane("", measure.label, 0, span, limits_of(every))
    return [line_plot(name, list(map(_month_point, estimates)), plane, caption) for name, estimates in panels.items()]


def _month_point(one: Estimate) -> Point:
    return Point(date.fromisoformat(f"{one.label}-01"), one.value, one.low, one.high, weak=one.tone == "weak")


def _figures(results: Results, dimension: str, title: str) -> TableBlock:
    fields = (
        *(NAME, text("Slice", "slice"), count("Cases", "n"), count("Events", "events")),
        *(figure(results.words.loss, "loss"), count("Priced cases", "priced_n"), signed("Skill", "skill")),
        *(interval(results.confidence, "skill_"), figure("Price age, days", "price_age_days", ".1f")),
    )
    return table(title, _slices(results, dimension), fields, folded=True)
