"""The test of one declared pair of forecasters, which is corrected for no other pair."""

from dataclasses import replace

from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.comparisons import FIXED, SEQUENTIAL, Look, Pair, corrected
from forecast_assets.evaluation.panel import read_panel
from forecast_assets.evaluation.rank_groups import case_kinds
from forecast_assets.evaluation.scoring import Row
from forecast_assets.home import Home
from forecast_assets.settings.section import nearest


def compare(home: Home, a: str, b: str) -> Row:
    """A row like those of `comparisons`, from the records as they are now. Each name may be `name@version`.

    It is that of the priced cases, unless too few of them are shared. `other_kind` holds the other row, or None.
    The test is the fixed one, unless the settings ask for the sequential one everywhere.
    """
    known = home.store.rows("SELECT * FROM forecasters ORDER BY forecaster, recorded_at")
    chosen = [_find(name, known) for name in (a, b)]
    if chosen[0] is chosen[1]:
        raise ForecastError(f"`{a}` and `{b}` are the same forecaster. Name two, or two versions as name@version.")
    panel, settings = read_panel(home, chosen), home.settings.evaluation
    settings = settings.model_copy(update={"test": SEQUENTIAL if settings.test == SEQUENTIAL else FIXED})
    entrants = one, other = [
        replace(entrant, about=entrant.about | {"forecaster": name})
        for entrant, name in zip(panel.entrants, (a, b), strict=True)
    ]
    rows: list[Row] = [
        corrected([Look.at(pair, None, settings)], 0, settings, None)[0] | {"case_kind": kind}
        for kind, wanted in case_kinds(panel.cases).items()
        if (pair := Pair.of(one, other, one.scored.where(wanted), other.scored, settings))
    ]
    if not rows:
        counts = " and ".join(f"{len(entrant.scored):,}" for entrant in entrants)
        waiting = " Early cases wait until they mature, unless backtest.include_early is set."
        early = not home.settings.backtest.include_early and all(len(entrant.early) for entrant in entrants)
        raise ForecastError(
            f"`{a}` and `{b}` share no scored case (they have {counts}), so they cannot be compared.{waiting * early}"
        )
    main, *rest = sorted(rows, key=lambda row: -min(row["events"], settings.min_events))
    return main | {"other_kind": rest[0] if rest else None}


def _find(name: str, known: list[Row]) -> Row:
    if not known:
        raise ForecastError("There are no forecasters to compare yet. Run `forecast backtest`.")
    # A name may itself hold an @, so the whole of it is tried first.
    for row in known:
        if row["forecaster"] == name and row["current"]:
            return row
    forecaster, _, version = name.rpartition("@")
    versions = [row for row in known if row["forecaster"] == forecaster]
    if not versions:
        missing = forecaster or name
        raise ForecastError(f"There is no forecaster `{missing}`. {nearest(missing, {r['forecaster'] for r in known})}")
    exact = [row for row in versions if row["version"] == version]
    matches = exact or [row for row in versions if version and row["version"].startswith(version)]
    if len(matches) != 1:
        listed = ", ".join(row["version"] + " (current)" * row["current"] for row in versions)
        problem = "several versions that start with" if matches else "no version"
        raise ForecastError(f"`{forecaster}` has {problem} `{version}`. Its versions, oldest first: {listed}.")
    return matches[0]
