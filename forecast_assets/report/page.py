"""Assembles the report and writes it."""

import re
from importlib.metadata import version
from itertools import count
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from forecast_assets.errors import ForecastError
from forecast_assets.exports.target import drafting
from forecast_assets.home import Home
from forecast_assets.imports.forecastbench import ATTRIBUTION
from forecast_assets.papers.report.sections import experiments
from forecast_assets.rendering.blocks import PageSection, Plots
from forecast_assets.rendering.canvas import NARROW, WIDE, Plot, png, svg
from forecast_assets.report import breakdowns, standings, verdicts
from forecast_assets.report.funnel import funnel
from forecast_assets.report.mistakes import mistakes
from forecast_assets.report.results import PublishedResults, price_age

# The sections whose first plot can stand alone, without a key or a table.
_KEY_SECTIONS = ("leaderboard", "reliability", "trend")


def destination(home: Home, out: Path | None = None) -> Path:
    """Where the report goes. Its ending decides between the whole page and a picture of the leaderboard."""
    path = (out or home.path / "report.html").expanduser().resolve()
    if path.suffix.lower() not in (".html", ".htm", ".png") or path.is_dir():
        raise ForecastError(f"--out must name an .html file, or a .png for the leaderboard's plot alone, not {path}.")
    return path


class Report:
    """The results as of the last evaluation."""

    def __init__(self, home: Home) -> None:
        self.home, self.results = home, PublishedResults(home)
        self.headline = verdicts.headline(self.results)
        self.sections = _sections(self.results)
        used = home.store.value("SELECT true FROM market_wordings WHERE origin = 'forecastbench' LIMIT 1")
        self.attribution = ATTRIBUTION if used else None

    def write(self, out: Path | None = None) -> Path:
        path = destination(self.home, out)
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
        return environment.get_template("report.html.jinja").render(
            report=self, made=self.home.now(), version=version("forecast-assets"), NARROW=NARROW, WIDE=WIDE
        )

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
        notes = (
            "SYNTHETIC: invented markets and forecasters." if self.home.synthetic else "",
            plot.caption or price_age(self.results.board),
            "Unverified forecasts are imported, and cannot be checked for leaks." if "(unverified)" in plot.alt else "",
            f"On {self.results.cases}. Cases weigh equally. Verdicts are provisional.",
            f"Data: {self.attribution}" if self.attribution else "",
        )
        return png(plot, " ".join(filter(None, notes)), scale)

    def _leaderboard_picture(self) -> bytes:
        if plot := self.key_plots().get("leaderboard"):
            return self.picture(plot)
        raise ForecastError("There are no scored forecasts to draw. Run `forecast backtest` first.")


def _sections(results: PublishedResults) -> list[PageSection]:
    sections = [verdicts.verdicts(results)]
    if results.board:
        sections.append(standings.leaderboard(results))
    if results.scored:
        parts = (verdicts.matrix, breakdowns.calibration, breakdowns.slices, breakdowns.trend, standings.cost)
        sections += [part(results) for part in parts]
    sections += experiments(results)
    if results.sources:
        sections.append(funnel(results))
    if results.scored:
        sections.append(mistakes(results))
    return sections


def _breakable(text: str) -> Markup:
    """Escaped text that may wrap between the parts of a name such as model/strategy[option=1]."""
    return Markup("<wbr>").join(re.split(r"(?<=[/,])|(?=\[)", text))


def _prose(text: str) -> Markup:
    """Escaped text, with `commands` set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
