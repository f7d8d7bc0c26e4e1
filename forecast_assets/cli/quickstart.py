"""The steps of `forecast quickstart`, and what it prints."""

from collections.abc import Callable
from pathlib import Path

from forecast_assets.api.runs import Runs
from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cli.backtests import run_forecasters
from forecast_assets.cli.commands.public_data import run_forecastbench, run_prophet_arena
from forecast_assets.cli.leaderboard import print_leaderboard, print_pair
from forecast_assets.cli.output import paragraph, say
from forecast_assets.errors import ForecastError
from forecast_assets.forecasters.forecaster import forecaster_names
from forecast_assets.home import Home
from forecast_assets.imports.credits import LICENCES
from forecast_assets.imports.downloads import BadDownload, DownloadFailed, PartlyDownloaded
from forecast_assets.imports.forecastbench.forecast_set import ENTRANT_VERSION
from forecast_assets.llm.presets import resolve
from forecast_assets.llm.providers.weights import require_engine
from forecast_assets.sandbox.tour import played
from forecast_assets.strategies.baselines import BASELINES
from forecast_assets.utils.phrases import counted
from forecast_assets.utils.progress import notice

_REPORT = "Open the report in a browser: {}"
_AFTER_THE_TOUR = """
SYNTHETIC: these markets and forecasters are invented. synthetic-oracle knows the true probabilities.
They live in their own home. To look around, set FORECAST_HOME to {path} and try:
  forecast status                  what was captured and settled
  forecast sql "FROM leaderboard"  query any view
  forecast sandbox serve           run its exchanges, web and models, for `forecast ui` in another terminal"""
_NEXT_STEPS = """What to try next:
  forecast init                write forecast.toml, and add your own model in four lines
  forecast backtest --dry-run  see what ranking it among these would cost, and what that could detect
  forecast ui                  browse these runs, and start capturing markets every day"""

# One case per event, chosen without regard to its outcome, since each takes seconds on a laptop.
_ONE_CASE_PER_EVENT = """case_id IN (
    SELECT arg_min(case_id, md5(case_id)) FROM cases WHERE price IS NOT NULL AND {} GROUP BY event_id
)"""
_WITH_NEWS, _WITHOUT_NEWS = "yes-no-brief-news-shrunk", "yes-no-brief-shrunk"
_OVERALL_SCORES = """
    SELECT options ->> 'model' AS model, avg(brier) AS brier
    FROM scores JOIN current_forecasters USING (forecaster, version)
    WHERE version = ? GROUP BY forecaster, options ORDER BY brier, forecaster
"""
_MOST_LISTED = 10


def run_quickstart(
    home: Home, folder: Path | None, forecast_sets: Path | None, arena_file: Path | None, model: str, events: int
) -> bool:
    """False if neither data set could be downloaded, and so nothing was done."""
    with Runs(home) as runs:
        if rounds := _imported("forecastbench", lambda: _import_rounds(runs, folder, forecast_sets)):
            runs.prepare_cases()
            _run_baselines(runs)
            runs.job("evaluate")
            print_leaderboard(home, brief=True)
            _print_overall_scores(home)
            say()
        if arena := _imported("prophet-arena", lambda: run_prophet_arena(runs, arena_file)):
            runs.prepare_cases()
            _run_baselines(runs)
        if not rounds and not arena:
            notice("Playing the synthetic sandbox instead of real questions.")
            return False
        _try_model(runs, model, events, with_news=arena)
        report = runs.job("report")["report"]["path"]
    say(f"\n{_REPORT.format(report)}\n{_NEXT_STEPS}")
    return True


def run_tour(parent: Home) -> None:
    with played(parent) as backtest, Runs(home := backtest.home) as runs:
        made = runs.backtest(backtest.cap, [backtest], lambda stage: list(runs.forecasters(stage)), last="report")
    print_leaderboard(home)
    say(f"\n{_REPORT.format(made['report']['path'])}")
    say(_AFTER_THE_TOUR.format(path=home.path))


def _imported(origin: str, run: Callable[[], list[str]]) -> bool:
    """A failed download stops nothing. A bad local copy does, since the user asked for that file."""
    try:
        summary, *notes = run()
    except PartlyDownloaded as error:
        paragraph(f"{error} {LICENCES[origin]}")
        return True
    except (DownloadFailed, BadDownload) as error:
        notice(f"{error} Going on without it.")
        return False
    paragraph(" ".join([summary, LICENCES[origin], *notes]))
    return True


def _import_rounds(runs: Runs, folder: Path | None, forecast_sets: Path | None) -> list[str]:
    try:
        return run_forecastbench(runs, folder, forecast_sets)
    except BadDownload as error:
        notice(f"{error} Going on without the entrants.")
        return run_forecastbench(runs, folder, None, download_sets=False)


def _run_baselines(runs: Runs) -> None:
    run_forecasters(runs, Backtest(runs.home, BacktestRequest(tuple(BASELINES))))


def _print_overall_scores(home: Home) -> None:
    """The table covers only market questions, and one group of rivals. A few entrants can all be listed."""
    entrants = home.store.value("SELECT count(*) FROM current_forecasters WHERE version = ?", [ENTRANT_VERSION])
    if entrants <= _MOST_LISTED and (rows := home.store.rows(_OVERALL_SCORES, [ENTRANT_VERSION])):
        scores = ", ".join(f"{row['model']} {row['brier']:.5f}" for row in rows)
        paragraph(f"Brier on all that each answered, data series included (their rounds differ): {scores}.")


def _try_model(runs: Runs, model: str, events: int, with_news: bool) -> None:
    strategies = (_WITH_NEWS, _WITHOUT_NEWS) if with_news else (_WITHOUT_NEWS,)
    where = _ONE_CASE_PER_EVENT.format("origin = 'prophet-arena' AND snapshots > 0" if with_news else "true")
    how = "with and without two news summaries" if with_news else "with no news"
    try:
        if resolve(model, runs.home.settings.models).local:
            require_engine()
        notice(f"Asking {model} about up to {counted(events, 'event')}, {how}. This takes a few minutes.")
        names = tuple(name for name in forecaster_names(runs.home, [model], strategies) if name not in BASELINES)
        run_forecasters(runs, Backtest(runs.home, BacktestRequest(names, where, events)))
        print_pair(runs.home, f"{model}/{strategies[0]}", f"{model}/{_WITHOUT_NEWS}" if with_news else "market")
    except ForecastError as error:
        paragraph(f"{model} could not be run and compared, so the report does without that. {error}")
        return
    paragraph(
        "This only shows how the parts fit together: a model small enough to embed cannot forecast well. Once "
        "earlier events have settled, its answers are pulled towards 0.5 by as much as those called for."
    )
