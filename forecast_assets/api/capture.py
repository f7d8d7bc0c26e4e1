"""Recording today: markets and prices, settlements, and web snapshots.

A missed day stays missing, so while forecast.toml is wrong these work with the last good settings, and then fail.
"""

from collections.abc import Iterable
from typing import Any

from forecast_assets.api.archive import Folder, listed
from forecast_assets.api.runs import run_job
from forecast_assets.defs.cases import PREPARATION, spending
from forecast_assets.defs.days import today
from forecast_assets.defs.resources import home_with_last_good_settings, unreadable_settings
from forecast_assets.errors import ForecastError, LeftUndone
from forecast_assets.home import Home


def capture(sources: str | Iterable[str] = (), *, home: Folder = None) -> dict[str, Any]:
    """Record today's open markets and their prices, from the named sources or else the enabled ones.

    Returns `sources`, with what each had `seen`, `kept` and `rejected`, and the new rows of `markets` and `prices`.
    """
    opened = _opened(home)
    made = run_job(opened, "capture", {"open_markets": _sources(opened, listed(sources))}, partition=today(opened))
    added = {name: made[name]["rows added"] for name in ("markets", "prices")}
    return _unless_settings_are_wrong(opened, {"sources": made["prices"]["sources"], **added})


def resolve(sources: str | Iterable[str] = (), *, home: Folder = None) -> dict[str, Any]:
    """Ask the exchanges which markets have settled, and bring the cases up to date.

    Returns `sources` as `capture` does, and the number of new or changed `resolutions`.
    """
    from forecast_assets.imports.history.follow_up import rebuilt_sources
    from forecast_assets.markets.resolutions import sources_to_ask

    opened = _opened(home)
    disabled = {name for name, own in opened.settings.sources if not own.enabled and "enabled" in own.model_fields_set}
    named = listed(sources) or [*sources_to_ask(opened), *sorted(rebuilt_sources(opened) - disabled)]
    config = spending(None) | {"resolutions": _sources(opened, named)}
    made = run_job(opened, "resolve", config, also=None if unreadable_settings(opened) else PREPARATION)["resolutions"]
    done = {"sources": made["sources"], "resolutions": made.get("rows added to resolutions", 0)}
    return _unless_settings_are_wrong(opened, done)


def snapshot(
    pipelines: str | Iterable[str] = (), *, budget_usd: float | None = None, daily: bool = False, home: Folder = None
) -> dict[str, Any]:
    """Freeze what the web says today about the followed events. `daily` spends under daily_budget_usd.

    Returns the numbers of `events` and of those `covered`, the snapshots `added` per pipeline, and `spent_usd`.
    """
    opened = _opened(home)
    choices = {
        "pipelines": listed(pipelines) or list(opened.settings.context.chosen_pipelines),
        "budget_usd": opened.settings.backtest.budget_usd if budget_usd is None and not daily else budget_usd,
        "every_event": True,
    }
    taken = run_job(opened, "snapshot", {"snapshots": choices}, partition=today(opened))["snapshots"]
    return _unless_settings_are_wrong(opened, taken)


def _opened(home: Folder) -> Home:
    return home if isinstance(home, Home) else home_with_last_good_settings(home)


def _sources(home: Home, named: list[str]) -> dict[str, object]:
    if chosen := home.settings.sources.chosen(named):
        return {"sources": chosen}
    raise ForecastError("No source is enabled. Name one with --source, or set `enabled = true` under [sources.NAME].")


def _unless_settings_are_wrong(home: Home, done: dict[str, Any]) -> dict[str, Any]:
    if problem := unreadable_settings(home):
        raise LeftUndone(problem, done)
    return done
