"""Assembles the report from its sections, and renders it as HTML."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from itertools import count
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.result_filter import ResultFilter
from forecast_assets.exports.target import drafting
from forecast_assets.home import Home
from forecast_assets.report.blocks import Heading, Link, PageSection, Plots, WebLink
from forecast_assets.report.breakdowns import calibration, slices, trend
from forecast_assets.report.caveats import data_credits, standalone_caption
from forecast_assets.report.early import early_read
from forecast_assets.report.funnel import funnel
from forecast_assets.report.headline import Answer
from forecast_assets.report.leaderboard import cost, leaderboard, leaderboard_plot
from forecast_assets.report.live import live_against_backtest
from forecast_assets.report.mistakes import drawn_forecasts, mistakes, prompts, searches
from forecast_assets.report.pairs import head_to_head
from forecast_assets.report.papers.sections import experiments
from forecast_assets.report.plots.canvas import NARROW, WIDE, Plot, png, svg
from forecast_assets.report.results import Results
from forecast_assets.store.schema import Row
from forecast_assets.utils.redaction import redacted
from forecast_assets.utils.safe_text import web_address

# Of a table, on the page or in a file.
MOST_ROWS = 1000
# The sections whose first plot can stand alone, without a key or a table.
_KEY_SECTIONS = ("leaderboard", "reliability", "trend")
_SOURCES = """
    SELECT source, origin, count(*) AS cases, count(DISTINCT event_id) AS events, count(price) AS priced,
        avg(price_age_days) AS price_age_days, min(as_of)::DATE AS first, max(as_of)::DATE AS last
    FROM {cases} GROUP BY ALL ORDER BY cases DESC, source, origin
"""


def destination(home: Home, out: Path | None = None, chosen: ResultFilter | None = None) -> Path:
    """Where the report goes. Its ending decides between the whole page and a picture of the leaderboard."""
    usual = f"report-{chosen.split or 'filtered'}.html" if chosen else "report.html"
    path = (out or home.path / usual).expanduser().resolve()
    if path.suffix.lower() not in (".html", ".htm", ".png") or path.is_dir():
        raise ForecastError(f"--out must name an .html file, or a .png for the leaderboard's plot alone, not {path}.")
    return path


@cache
def templates(*packages: str) -> Environment:
    """The report's templates, and those of these packages.

    A page that shows blocks is given `drawn(plot, alone)`, for a plot's markup, and `address(link)`, which may be None.
    """
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["MOST_ROWS"] = MOST_ROWS
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "prose": _prose,
        "breakable": _breakable,
        "linked": _linked,
        "web_address": web_address,
    }
    return environment


class Report:
    """The given results, or else those of the last evaluation."""

    def __init__(self, home: Home, results: Results | None = None) -> None:
        self.home, self.results = home, results or Results(home)
        cases, inputs = self.results.sampled("built_cases")
        self.sample, self.sources = self.results.sample, home.store.rows(_SOURCES.format(cases=cases), **inputs)
        answer = Answer(self.results)
        self.headline = answer.paragraphs[0]
        verdicts = PageSection("verdicts", "The answer", [*answer.blocks(), answer.details()])
        self.sections = [verdicts, *_details(self.results, self.sources)]

    def write(self, out: Path | None = None) -> Path:
        path = destination(self.home, out, self.sample.asked if self.sample else None)
        content = self._leaderboard_picture() if path.suffix.lower() == ".png" else self.html().encode()
        with drafting(self.home, path) as draft:
            draft.write_bytes(content)
        return path

    def html(self) -> str:
        numbers = count()

        def drawn(plot: Plot, alone: bool) -> Markup:
            widths = {"narrow": NARROW, "wide": WIDE} if alone else {"narrow": NARROW}
            # matplotlib escapes the text that it draws.
            return Markup("\n").join(
                Markup('<div class="{}">{}</div>').format(name, Markup(svg(plot, width, str(next(numbers)))))
                for name, width in widths.items()
            )

        page = (
            templates()
            .get_template("report.html.jinja")
            .render(
                report=self,
                drawn=drawn,
                address=lambda link: None,
                credits=data_credits(self.home),
                made=self.home.now(),
                version=version("forecast-assets"),
            )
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

    def _leaderboard_picture(self) -> bytes:
        for results in self.results.types:
            if plot := leaderboard_plot(results):
                return picture(results, plot)
        raise ForecastError("There are no scored forecasts to draw. Run `forecast backtest` first.")


def picture(results: Results, plot: Plot, scale: float = 2) -> bytes:
    """A PNG that carries the qualifications which the page would have given it."""
    return png(plot, standalone_caption(results, plot.caption, plot.alt), scale)


def _details(results: Results, sources: list[Row]) -> Iterator[PageSection]:
    if results.scored:
        yield from (leaderboard(results), head_to_head(results))
    yield from (_one_type(own) for own in results.types if own is not results)
    if early := early_read(results, results.focus, every=True):
        yield PageSection("early", "Early read", early)
    if results.live:
        yield live_against_backtest(results)
    if results.scored:
        yield from (part(results) for part in (calibration, slices, trend, cost))
        yield from searches(results)
    yield from prompts(results)
    # The papers' analyses are stored ones, of all cases.
    yield from () if results.sample else experiments(results)
    if sources:
        yield funnel(results, sources)
    if results.scored:
        yield mistakes(results)


def _one_type(results: Results) -> PageSection:
    """The sections on choice or on numeric questions as one, which keeps the page's menu short."""
    parts = (head_to_head, calibration, slices, trend, drawn_forecasts) if results.scored else ()
    blocks = list(leaderboard(results).blocks)
    for section in (*(part(results) for part in parts), funnel(results, [])):
        if section.blocks:
            nested = (replace(block, nested=True) if isinstance(block, Heading) else block for block in section.blocks)
            blocks += [Heading(section.title), *nested]
    return PageSection(results.question_type, results.words.name, blocks)


def _breakable(text: str) -> Markup:
    """Escaped text that may wrap between the parts of a name such as model/strategy[option=1]."""
    return Markup("<wbr>").join(re.split(r"(?<=[/,])|(?=\[)", text))


@pass_context
def _linked(context: Context, text: str, breakable: bool = False) -> Markup:
    """Escaped text, as a link if it is one that this page can follow."""
    shown = _breakable(text) if breakable else escape(text)
    if isinstance(text, WebLink) and text.url:
        return Markup('<a href="{}" rel="noopener noreferrer">{}</a>').format(text.url, shown)
    address = isinstance(text, Link) and context["address"](text)
    return Markup('<a href="{}">{}</a>').format(address, shown) if address else shown


def _prose(text: str) -> Markup:
    """Escaped text, with `commands` set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
