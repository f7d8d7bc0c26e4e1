"""Which forecasters the settings can make and pay for, and which are hidden from the results."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from forecast_assets.errors import ForecastError
from forecast_assets.forecasters.forecaster import Forecaster, forecaster_named, forecaster_names
from forecast_assets.forecasters.names import versions_named
from forecast_assets.home import Home
from forecast_assets.llm import presets
from forecast_assets.store.seals import seal
from forecast_assets.store.store import Store
from forecast_assets.store.tables.forecasters import EVERY_VERSION, HIDDEN_FORECASTERS
from forecast_assets.strategies.baselines import BASELINES
from forecast_assets.strategies.bots.strategy import Bot

# One that stopped before its first answer has no version, and is on the leaderboard all the same.
_UNANSWERED = """
    SELECT forecaster, '' AS version, '' AS kind FROM backtest_status ANTI JOIN forecasters USING (forecaster)
"""


def problems_with(home: Home, names: Iterable[str], live: bool = False) -> dict[str, str]:
    """Per forecaster that the settings cannot make, the reason."""
    problems = {}
    for name in names:
        try:
            forecaster_named(home, name, live=live)
        except ForecastError as error:
            problems[name] = str(error)
    return problems


def runnable(home: Home, names: Iterable[str]) -> list[str]:
    unique = list(dict.fromkeys(names))
    problems = problems_with(home, unique)
    return [name for name in unique if name not in problems]


def offered(home: Home) -> list[str]:
    """The forecasters of [backtest], the bots, each pair of a model and a `[strategies]` table, and those tried."""
    settings, names = home.settings, list(BASELINES)
    with suppress(ForecastError):
        names += forecaster_names(home)
    for model in (*settings.models, *(settings.backtest.models or ())):
        for strategy in (*settings.backtest.strategies, *settings.strategies):
            with suppress(ForecastError):
                names += forecaster_names(home, [model], [strategy])
    return runnable(
        home, [*names, *settings.bots, *home.store.query("SELECT forecaster FROM backtest_status")[0].to_pylist()]
    )


def unfunded(home: Home, forecaster: Forecaster) -> str | None:
    """Why it may not run unattended, if it costs money and no daily budget is set."""
    if not forecaster.model or home.settings.backtest.daily_budget_usd:
        return None
    price = presets.price_of(forecaster.model, 1, 1)
    if price is None and isinstance(forecaster.strategy, Bot):
        return f"It may cost money. Set [backtest] daily_budget_usd, or `usd_per_case = 0` under {forecaster.table}."
    if price:
        return "Nothing is spent unattended until [backtest] daily_budget_usd is set."
    return None


def hide_forecasters(home: Home, names: Sequence[str], undo: bool = False) -> list[str]:
    """Leave them out of the next evaluation, or bring them back. Returns what to tell the user."""
    said = set_hidden(home.store, names, not undo)
    with suppress(ForecastError):
        enrolled = [] if undo else [name for name in forecaster_names(home) if name in names]
        said += [
            f"{name} is still run, and paid for, until [backtest] in forecast.toml leaves it out." for name in enrolled
        ]
    return said


def set_hidden(store: Store, names: Sequence[str], hidden: bool) -> list[str]:
    """Returns a sentence on each name. A plain name stands for all its versions, later ones too. The records stay."""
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
        key = forecaster, EVERY_VERSION if whole else found["version"]
        called = forecaster if whole else f"{forecaster}@{found['version']}"
        if hidden:
            own = {key} - now
        elif whole or (forecaster, EVERY_VERSION) not in now:
            own = {other for other in now if other == key or (whole and other[0] == forecaster)}
        else:
            raise ForecastError(f"All of `{forecaster}` is hidden. Undo that first, with its name alone.")
        changes |= own
        new, same = ("is hidden. Nothing is deleted", "was hidden already") if hidden else ("is back", "was not hidden")
        said.append(f"{called} {new if own else same}.")
    store.append(HIDDEN_FORECASTERS, [{"forecaster": f, "version": v, "hidden": hidden} for f, v in sorted(changes)])
    seal(store)
    return said
