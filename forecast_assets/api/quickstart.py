"""A first look, with no API key: on public data with a small embedded model, or else offline in the sandbox."""

import io
from collections.abc import Callable
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path

from forecast_assets.api.forecasting import run_backtest, run_baselines
from forecast_assets.api.imports import ImportedDataSet, import_forecastbench, import_prophet_arena
from forecast_assets.api.runs import run_job
from forecast_assets.defs.backtest import BacktestChoices
from forecast_assets.defs.capture import SETTLEMENT
from forecast_assets.defs.cases import spending
from forecast_assets.defs.days import today
from forecast_assets.defs.resources import Listener
from forecast_assets.errors import ForecastError
from forecast_assets.forecasters.forecaster import forecaster_names
from forecast_assets.home import Home
from forecast_assets.imports.downloads import BadDownload, DownloadFailed, PartlyDownloaded
from forecast_assets.llm.presets import resolve
from forecast_assets.llm.providers.weights import require_engine
from forecast_assets.sandbox import tour
from forecast_assets.sandbox.home import sandbox_in, serving
from forecast_assets.strategies.baselines import BASELINES
from forecast_assets.utils.phrases import counted
from forecast_assets.utils.progress import notice

# One case per event, chosen without regard to its outcome, since each takes seconds on a laptop.
_ONE_CASE_PER_EVENT = """case_id IN (
    SELECT arg_min(case_id, md5(case_id)) FROM cases WHERE price IS NOT NULL AND {} GROUP BY event_id
)"""
_WITH_NEWS, _WITHOUT_NEWS = "yes-no-brief-news-shrunk", "yes-no-brief-shrunk"


class EntrantsRanked:
    """ForecastBench's entrants are on the stored leaderboard."""


@dataclass(frozen=True)
class ModelTried:
    """The two forecasters that are worth comparing, unless the model met an `error`."""

    model: str
    pair: tuple[str, str]
    error: ForecastError | None = None


def quickstart(
    home: Home,
    folder: Path | None,
    forecast_sets: Path | None,
    arena_file: Path | None,
    model: str,
    events: int,
    listener: Listener,
) -> Path | None:
    """Import, rank, backtest and report. Returns the report, or None if neither data set could be downloaded.

    `listener` gets each `ImportedDataSet`, `EntrantsRanked`, each forecaster's `Asked`, and `ModelTried`.
    """
    if rounds := _imported("forecastbench", lambda: _import_rounds(home, folder, forecast_sets), listener):
        run_baselines(home, evaluate=True, listener=listener)
        listener(EntrantsRanked())
    if arena := _imported("prophet-arena", lambda: import_prophet_arena(arena_file, home=home), listener):
        run_baselines(home, listener=listener)
    if not rounds and not arena:
        return None
    listener(_try_model(home, model, events, arena, listener))
    return _write_report(home)


def offline_tour(parent: Home) -> tuple[Home, Path]:
    """Play the days that the home's sandbox lacks, and backtest there. Returns the sandbox's home and its report."""
    with serving(sandbox_in(parent)) as sandbox:
        home = sandbox.home
        for snapshots in tour.each_day(sandbox):
            only_missing = {"skip_complete": True}
            config = {"open_markets": only_missing, "resolutions": only_missing, "snapshots": snapshots}
            # Each step's own progress would fill the screen. Failures are raised.
            with redirect_stderr(io.StringIO()):
                run_job(home, "daily", config, partition=today(home), also=SETTLEMENT)
        run_backtest(home, BacktestChoices.of(forecasters=tour.forecasters(home)), evaluate=False)
        return home, _write_report(home)


def _write_report(home: Home) -> Path:
    return Path(run_job(home, "report", spending(None))["report"]["path"])


def _imported(origin: str, run: Callable[[], ImportedDataSet], listener: Listener) -> bool:
    """A failed download stops nothing. A bad local copy does, since the user asked for that file."""
    try:
        listener(run())
    except PartlyDownloaded as error:
        listener(ImportedDataSet(origin, str(error), []))
    except (DownloadFailed, BadDownload) as error:
        notice(f"{error} Going on without it.")
        return False
    return True


def _import_rounds(home: Home, folder: Path | None, forecast_sets: Path | None) -> ImportedDataSet:
    try:
        return import_forecastbench(folder, forecast_sets=forecast_sets or True, home=home)
    except BadDownload as error:
        notice(f"{error} Going on without the entrants.")
        return import_forecastbench(folder, forecast_sets=False, home=home)


def _try_model(home: Home, model: str, events: int, with_news: bool, listener: Listener) -> ModelTried:
    strategies = (_WITH_NEWS, _WITHOUT_NEWS) if with_news else (_WITHOUT_NEWS,)
    pair = f"{model}/{strategies[0]}", f"{model}/{_WITHOUT_NEWS}" if with_news else "market"
    where = _ONE_CASE_PER_EVENT.format("origin = 'prophet-arena' AND snapshots > 0" if with_news else "true")
    how = "with and without two news summaries" if with_news else "with no news"
    try:
        if resolve(model, home.settings.models).local:
            require_engine()
        notice(f"Asking {model} about up to {counted(events, 'event')}, {how}. This takes a few minutes.")
        names = [name for name in forecaster_names(home, [model], strategies) if name not in BASELINES]
        choices = BacktestChoices.of(forecasters=names, where=where, limit=events, unattended=False)
        run_backtest(home, choices, evaluate=False, listener=listener)
    except ForecastError as error:
        return ModelTried(model, pair, error)
    return ModelTried(model, pair)
