"""The offline tour: some weeks of capture, snapshots and settlement in the sandbox, ready for a backtest."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from datetime import timedelta

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.context.snapshots import take_snapshots
from forecast_assets.errors import ForecastError
from forecast_assets.forecasters.forecaster import forecaster_names
from forecast_assets.home import Home
from forecast_assets.home.spending import daily_cap
from forecast_assets.markets.attempts import failures
from forecast_assets.markets.capture import capture
from forecast_assets.markets.following import followed_today, requote
from forecast_assets.markets.resolutions import resolve
from forecast_assets.sandbox.forecasters import READER
from forecast_assets.sandbox.home import MORNING, WITH_SNAPSHOTS, sandbox_in, serving, set_clock
from forecast_assets.sandbox.world import START, World
from forecast_assets.utils.progress import notice

# One visit a week gives each followed event the same weekly cases as daily visits would, in a seventh of the time.
DAYS = (0, 7, 14, 21)
# Reading pages is the slow part, so only a few events a visit get snapshots.
_SNAPSHOT_EVENTS = 14


@contextmanager
def played(parent: Home) -> Iterator[Backtest]:
    """Play the days that the home's `sandbox` lacks. Its servers stay up for the backtest that this yields."""
    with serving(sandbox_in(parent)) as sandbox:
        home = sandbox.home
        reached = home.store.value("SELECT max(day) FROM capture_attempts") or START.date()
        mornings = [START + timedelta(days=day) + MORNING for day in DAYS]
        for morning in (morning for morning in mornings if morning.date() >= reached):
            notice(f"SYNTHETIC {morning:%Y-%m-%d}: capture, settlements and snapshots.")
            if home.now().date() != morning.date():
                set_clock(home.path, morning)
            # Each step's own progress would fill the screen. Failures are raised.
            with redirect_stderr(io.StringIO()):
                _play_day(home, sandbox.web.world)
        forecasters = (*forecaster_names(home), f"{READER}/{WITH_SNAPSHOTS}")
        yield Backtest(home, BacktestRequest(forecasters, unattended=True))


def _play_day(home: Home, world: World) -> None:
    if trouble := failures([*capture(home, skip_complete=True), *resolve(home, skip_complete=True)]):
        raise ForecastError(trouble)
    if home.settings.context.enabled:
        followed, now = followed_today(home), home.now()
        # Those whose result is already public come first, so that the audit has leaks to catch.
        decided = {event.event_id for event in world.events(now) if event.decided_at <= now}
        events = sorted(followed, key=lambda event_id: event_id not in decided)[:_SNAPSHOT_EVENTS]
        take_snapshots(home, events, [daily_cap(home)])
        requote(home, events)
