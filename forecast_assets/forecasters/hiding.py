"""Leaves forecasters, or single versions, out of the results. Their records stay."""

from collections.abc import Sequence

from forecast_assets.errors import ForecastError
from forecast_assets.forecasters.names import versions_named
from forecast_assets.store.seals import seal
from forecast_assets.store.store import Store
from forecast_assets.store.tables.versions import EVERY_VERSION, HIDDEN_FORECASTERS
from forecast_assets.strategies.baselines import BASELINES

# One that stopped before its first answer has no version, and is on the leaderboard all the same.
_UNANSWERED = """
    SELECT forecaster, '' AS version, '' AS kind FROM backtest_status ANTI JOIN current_forecasters USING (forecaster)
"""


def set_hidden(store: Store, names: Sequence[str], hidden: bool) -> list[str]:
    """A plain name stands for all its versions, later ones too. Returns a sentence on each name."""
    now = {(row["forecaster"], row["version"]) for row in store.rows("FROM hidden_forecasters")}
    changes: set[tuple[str, str]] = set()
    said = []
    unanswered = {row["forecaster"]: row for row in store.rows(_UNANSWERED)}
    for name in names:
        found = unanswered.get(name) or versions_named(store, [name])[0]
        forecaster = found["forecaster"]
        if found["kind"] in BASELINES:
            raise ForecastError(f"`{forecaster}` is a baseline, which the others are measured against. It stays.")
        whole = name == forecaster
        key, called = (forecaster, EVERY_VERSION if whole else found["version"]), f"{forecaster}@{found['version']}"
        called = forecaster if whole else called
        if hidden:
            own = {key} - now
        elif whole or (forecaster, EVERY_VERSION) not in now:
            own = {other for other in now if other == key or (whole and other[0] == forecaster)}
        else:
            raise ForecastError(f"All of `{forecaster}` is hidden. Undo that first, with its name alone.")
        changes |= own
        words = ("is hidden. Nothing is deleted", "was hidden already") if hidden else ("is back", "was not hidden")
        said.append(f"{called} {words[not own]}.")
    store.append(HIDDEN_FORECASTERS, [{"forecaster": f, "version": v, "hidden": hidden} for f, v in sorted(changes)])
    seal(store)
    return said
