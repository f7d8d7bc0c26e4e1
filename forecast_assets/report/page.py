"""Assembles the report and writes it."""

import re
from collections.abc import Iterator
from importlib.metadata import version
from itertools import count
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.result_filter import ResultFilter
from forecast_assets.evaluation.results import Results
from forecast_assets.evaluation.typed.results import typed_results
from forecast_assets.exports.target import drafting
from forecast_assets.home import Home
from forecast_assets.imports.credits import CREDITS
from forecast_assets.report import breakdowns, standings, verdicts
from forecast_assets.report.blocks import PageSection, Plots
from forecast_assets.report.caveats import provenance
from forecast_assets.report.funnel import funnel
from forecast_assets.report.headline import headline
from forecast_assets.report.live import live_against_backtest
from forecast_assets.report.mistakes import mistakes
from forecast_assets.report.papers.sections import experiments
from forecast_assets.report.plots.canvas import NARROW, WIDE, Plot, png, svg
from forecast_assets.report.trails import searches
from forecast_assets.report.typed_questions import typed_section
from forecast_assets.store.schema import Row
from forecast_assets.utils.redaction import redacted

# The sections whose first plot can stand alone, without a key or a table.
_KEY_SECTIONS = ("leaderboard", "reliability", "trend")
_SOURCES = """
    SELECT source, origin, count(*) AS cases, count(DISTINCT event_id) AS events, count(price) AS priced,
        avg(price_age_days) AS price_age_days, min(as_of)::DATE AS first, max(as_of)::DATE AS last
    FROM built_cases {within} GROUP BY ALL ORDER BY cases DESC, source, origin
"""


def destination(home: Home, out: Path | None = None, chosen: ResultFilter | None = None) -> Path:
    """Where the report goes. Its ending decides between the whole page and a picture of the leaderboard."""
    usual = f"report-{chosen.split or 'filtered'}.html" if chosen else "report.html"
    path = (out or home.path / usual).expanduser().resolve()
    if path.suffix.lower() not in (".html", ".htm", ".png") or path.is_dir():
        raise ForecastError(f"--out must name an .html file, or a .png for the leaderboard's plot alone, not {path}.")
    return path


class Report:
    """The given results, or else those of the last evaluation."""

    def __init__(self, home: Home, results: Results | None = None) -> None:
        self.home, self.results = home, results or Results(home)
        self.sample = self.results.sample
        chosen = {"chosen": self.sample.cases} if self.sample and self.sample.cases is not None else {}
        within = "SEMI JOIN chosen USING (case_id)" * bool(chosen)
        self.sources = home.store.rows(_SOURCES.format(within=within), None, **chosen)
        paragraphs = headline(self.results)
        self.headline = paragraphs[0]
        self.sections = [verdicts.verdicts(self.results, paragraphs), *_details(self.results, self.sources)]
        origins = home.store.query("SELECT DISTINCT origin FROM market_wordings")["origin"].to_pylist()
        self.credits = [credit for origin, credit in CREDITS.items() if origin in origins]

    def write(self, out: Path | None = None) -> Path:
        path = destination(self.home, out, self.sample.asked if self.sample else None)
        content = self._leaderboard_picture() if path.suffix.lower() == ".png" else self.html().encode()
        with drafting(self.home, path) as draft:
            draft.write_bytes(content)
        return path

    def html(self) -> str:
        numbers = count()
        environment = Environment(
            loader=PackageLoader(__package__),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        # matplotlib escapes the text that it draws.
        environment.filters["svg"] = lambda plot, width: Markup(svg(plot, width, str(next(numbers))))
        environment.filters["kind"] = lambda block: type(block).__name__
        environment.filters["prose"] = _prose
        environment.filters["breakable"] = _breakable
        page = environment.get_template("report.html.jinja").render(
            report=self, made=self.home.now(), version=version("forecast-assets"), NARROW=NARROW, WIDE=WIDE
        )
        # Records are append-only, and one from an older release may hold a key.
        return redacted(page)

    def key_plots(self) -> dict[str, Plot]:
        """The first plot of each key section that has one, by the section's anchor."""
        found: dict[str, Plot] = {}
        for section in self.sections:
            plots = [plot for block in section.blocks if isinstance(block, Plots) for plot in block.plots]
            if plots and section.anchor in _KEY_SECTIONS:
                found[section.anchor] = plots[0]
        return found

    def picture(self, plot: Plot, scale: float = 2) -> bytes:
        """A PNG that carries the qualifications which the page would have given it."""
        return png(plot, self.qualified(plot.caption, plot.alt), scale)

    def qualified(self, caption: str, shown: str) -> str:
        """The caption, with what holds for these cases and for the forecasters that are named in `shown`."""
        notes = (
            "SYNTHETIC: invented markets and forecasters." * self.home.synthetic,
            caption,
            f"On {self.results.cases}.",
            *((self.sample.label, *self.sample.notes()) if self.sample else ()),
            *provenance([row for row in self.results.board if row["forecaster"] in shown]),
            *(f"Data: {credit}" for credit in self.credits),
        )
        return " ".join(filter(None, notes))

    def _leaderboard_picture(self) -> bytes:
        if plot := self.key_plots().get("leaderboard"):
            return self.picture(plot)
        raise ForecastError("There are no scored forecasts to draw. Run `forecast backtest` first.")


def _details(results: Results, sources: list[Row]) -> Iterator[PageSection]:
    if results.scored:
        yield standings.leaderboard(results)
        yield verdicts.head_to_head(results)
    yield from map(typed_section, typed_results(results))
    if results.live:
        yield live_against_backtest(results)
    if results.scored:
        yield from (part(results) for part in (breakdowns.calibration, breakdowns.slices, breakdowns.trend))
        yield standings.cost(results)
        yield from searches(results)
    # The papers' analyses are stored ones, of all cases.
    yield from () if results.sample else experiments(results)
    if sources:
        yield funnel(results, sources)
    if results.scored:
        yield mistakes(results)


def _breakable(text: str) -> Markup:
    """Escaped text that may wrap between the parts of a name such as model/strategy[option=1]."""
    return Markup("<wbr>").join(re.split(r"(?<=[/,])|(?=\[)", text))


def _prose(text: str) -> Markup:
    """Escaped text, with `commands` set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
