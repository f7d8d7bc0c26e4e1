"""The web app: which function makes each page, and how a page, its plots and its errors are sent."""

import secrets
import threading
from collections.abc import Callable, Sequence
from importlib.metadata import version

from markupsafe import Markup
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from forecast_assets.cases.split import sides_in_words, split_status
from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.result_filter import NoMatchingCases
from forecast_assets.explorer import addresses
from forecast_assets.explorer.case import case_page
from forecast_assets.explorer.consent import AGREED, consent_page, record
from forecast_assets.explorer.controls import ExplorerPage
from forecast_assets.explorer.forecaster import forecaster_page
from forecast_assets.explorer.leaderboard import leaderboard_page
from forecast_assets.explorer.pair import pair_page
from forecast_assets.explorer.reading import Recent
from forecast_assets.explorer.search import search_page
from forecast_assets.explorer.visit import VIEW, BadAddress, NeedsConsent, NotStored, Visit
from forecast_assets.home import Home
from forecast_assets.migrations import migrate
from forecast_assets.report.blocks import Headline, Link, Links
from forecast_assets.report.caveats import data_credits
from forecast_assets.report.page import templates
from forecast_assets.report.plots.canvas import NARROW, WIDE, Plot, svg_image
from forecast_assets.settings import FILE_NAME
from forecast_assets.utils.redaction import redacted

PAGES: dict[str, Callable[[Visit], ExplorerPage]] = {
    addresses.LEADERBOARD: leaderboard_page,
    addresses.CASE: case_page,
    addresses.SEARCH: search_page,
    addresses.FORECASTER: forecaster_page,
    addresses.PAIR: pair_page,
}

_POLICY = (
    "default-src 'none'; style-src {}; img-src 'self' data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY.format("'self'"),
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, a browser would name no origin when it posts a form.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_RESULTS_KEPT, _PLOTS_KEPT = 24, 200
_PICTURE = Markup(
    '<picture><source media="(min-width: 760px)" srcset="{0}&amp;width={1}">'
    '<img src="{0}&amp;width={2}" alt="" class="w{1}"></picture>'
)


def create_app(home: Home) -> Starlette:
    """The explorer for one home. It checks no token, so serve it only behind the guard."""
    site = _Site(home)
    routes = [Route(f"/{name}", site.page, methods=["GET", "POST"]) for name in PAGES]
    routes += [Route("/plot.svg", site.plot), Route("/style.css", site.style)]
    return Starlette(routes=routes, exception_handlers={HTTPException: site.refused, 500: site.failed})


class _Site:
    """Starlette runs each of these methods on a thread."""

    def __init__(self, home: Home) -> None:
        self.home, self.templates, self.version = home, templates(__package__), version("forecast-assets")
        self.layout = self.templates.get_template("explorer.html.jinja")
        self.results, self.settings_saved = Recent(_RESULTS_KEPT), _when_settings_were_saved(home)
        self.migrated, self.opening = False, threading.Lock()
        # The plots of recent pages. Each is drawn when the browser asks for it, at the one width that it needs.
        self.plots = Recent(_PLOTS_KEPT)

    def page(self, request: Request) -> Response:
        name = request.url.path.rpartition("/")[2]
        try:
            visit = Visit(*self.current(), name, request.query_params)
            page = _page_or_question(visit, consented=request.method == "POST")
            credits = data_credits(visit.home)
        except ForecastError as error:
            return self.sent(Visit(self.home, self.results, name, {}), _error_page(error))
        if request.method == "POST":
            return RedirectResponse(addresses.address(visit.page, visit.query | {AGREED: None}), 303, _HEADERS)
        return self.sent(visit, page, credits)

    def current(self) -> tuple[Home, Recent]:
        """The home is opened afresh after each edit of its settings, as it is for a run, and results are forgotten."""
        with self.opening:
            if (saved := _when_settings_were_saved(self.home)) != self.settings_saved:
                self.home, self.migrated = Home(self.home.path), False
                self.results, self.settings_saved = Recent(_RESULTS_KEPT), saved
            if not self.migrated:
                migrate(self.home)
                self.migrated = True
            return self.home, self.results

    def refused(self, request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        page = ExplorerPage(error.detail, ["The explorer has no such page.", _way_back()], error.status_code)
        # Relative links would lead nowhere from a deeper path.
        return self.sent(Visit(self.home, self.results, "", {}), page, base=request.scope.get("root_path", ""))

    def failed(self, request: Request, error: Exception) -> Response:
        """The server logs the error itself. Nothing here reads the archive, which may be the cause."""
        text = "This page failed. Reload it. If it fails again, the terminal that runs the explorer shows why."
        return PlainTextResponse(text, 500, _HEADERS)

    def sent(self, visit: Visit, page: ExplorerPage, credits: Sequence[str] = (), base: str = ".") -> Response:
        html = self.layout.render(
            page=page,
            visit=visit,
            base=base,
            credits=credits,
            address=lambda link: base + visit.address(link).removeprefix("."),
            drawn=self.picture,
            Link=Link,
            version=self.version,
        )
        # Records are append-only, and one from an older release may hold a key.
        return HTMLResponse(redacted(html), page.status, _HEADERS)

    def picture(self, plot: Plot, alone: bool) -> Markup:
        self.plots.put(key := secrets.token_hex(8), plot)
        return _PICTURE.format(f"./plot.svg?id={key}", WIDE if alone else NARROW, NARROW)

    def plot(self, request: Request) -> Response:
        plot, width = self.plots.get(request.query_params.get("id", "")), request.query_params.get("width")
        if not plot or width not in (str(NARROW), str(WIDE)):
            raise HTTPException(404)
        headers = _HEADERS | {"Content-Security-Policy": _POLICY.format("'unsafe-inline'")}
        return Response(redacted(svg_image(plot, int(width))), headers=headers, media_type="image/svg+xml")

    def style(self, request: Request) -> Response:
        sheets = (self.templates.get_template(name).render() for name in ("report.css", "explorer.css"))
        return Response("\n".join(sheets), headers=_HEADERS, media_type="text/css")


def _when_settings_were_saved(home: Home) -> int | None:
    file = home.path / FILE_NAME
    return file.stat().st_mtime_ns if file.exists() else None


def _page_or_question(visit: Visit, consented: bool) -> ExplorerPage:
    try:
        return PAGES[visit.page](visit)
    except NeedsConsent as needed:
        if consented:
            record(visit, needed)
        return consent_page(visit, needed)
    except NoMatchingCases:
        sides = [sides_in_words(split_status(visit.home.store))] if visit.split else []
        form = visit.filter_form(kept=set(visit.query) - {*addresses.FILTERS, *VIEW, "page"})
        return ExplorerPage(
            "No cases", [Headline("No case matches these filters."), *sides, *visit.withheld_notice(), form]
        )


def _error_page(error: ForecastError) -> ExplorerPage:
    if isinstance(error, NotStored):
        return ExplorerPage("Not found", [str(error), _way_back()], 404)
    title = "That address is not valid" if isinstance(error, BadAddress) else "This cannot be shown"
    return ExplorerPage(title, [str(error), _way_back()], 400)


def _way_back() -> Links:
    return Links([Link("Go to the leaderboard", addresses.LEADERBOARD)])
