"""The offline tour's plan: which days it visits in the sandbox, who is backtested, and what it then suggests."""

import shlex
import subprocess
import sys
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from forecast_assets.forecasters.forecaster import forecaster_names
from forecast_assets.home import Home
from forecast_assets.sandbox.forecasters import READER
from forecast_assets.sandbox.home import MORNING, WITH_SNAPSHOTS, Sandbox, set_clock
from forecast_assets.sandbox.world import START
from forecast_assets.utils.progress import notice

# One visit a week gives each followed event the same weekly cases as daily visits would, in a seventh of the time.
DAYS = (0, 7, 14, 21)
# Reading pages is the slow part, so only a few events a visit get snapshots.
_SNAPSHOT_EVENTS = 14

INSTEAD_OF_REAL_DATA = "Playing the synthetic sandbox instead of real questions."


def each_day(sandbox: Sandbox) -> Iterator[dict[str, Any]]:
    """Set the clock to each morning that has not been played yet, and yield that day's config for `snapshots`."""
    home = sandbox.home
    reached = home.store.value("SELECT max(day) FROM capture_attempts") or START.date()
    mornings = [START + timedelta(days=day) + MORNING for day in DAYS]
    for morning in (morning for morning in mornings if morning.date() >= reached):
        notice(f"SYNTHETIC {morning:%Y-%m-%d}: capture, settlements and snapshots.")
        if home.now().date() != morning.date():
            set_clock(home.path, morning)
        now = home.now()
        # Those whose result is already public come first, so that the audit has leaks to catch.
        decided = [event.event_id for event in sandbox.web.world.events(now) if event.decided_at <= now]
        yield {"first_events": decided, "limit": _SNAPSHOT_EVENTS}


def what_next(home: Home) -> str:
    """It ends with the explorer's command, which names the sandbox, since the user's own home has no results."""
    quoted = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return f"""
SYNTHETIC: these markets and forecasters are invented. synthetic-oracle knows the true probabilities.
They live in their own home. With FORECAST_HOME set to {home.path}, try:
  forecast status                  what was captured and settled
  forecast sql "FROM leaderboard"  query any view
  forecast sandbox serve           run its exchanges, web and models, for `forecast ui` in another terminal
To explore these results in a browser, down to each prompt:
  {quoted(["forecast", "view", str(home.path)])}"""


def forecasters(home: Home) -> list[str]:
    return [*forecaster_names(home), f"{READER}/{WITH_SNAPSHOTS}"]
