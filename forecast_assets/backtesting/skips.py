"""Why a forecaster leaves out some of the cases that a run selected, and what to do about it."""

import pyarrow as pa

from forecast_assets.forecasters.forecaster import Forecaster
from forecast_assets.home import Home
from forecast_assets.utils.clock import zoneless
from forecast_assets.utils.phrases import counted, listed

# Also those that an earlier run skipped, which this one does not look at again.
_REASONS = """
    SELECT if(s.as_of < $since, 'too_early', f.error_kind) AS reason, count(*) AS n
    FROM selected s LEFT JOIN (
        FROM forecast_versions WHERE forecaster = $forecaster AND version = $version AND status = 'skipped'
    ) f USING (case_id)
    WHERE s.as_of < $since OR f.case_id IS NOT NULL GROUP BY ALL ORDER BY n DESC, reason
"""
_PIPELINES = """
    SELECT DISTINCT pipeline FROM snapshot_texts t JOIN selected s USING (event_id)
    WHERE t.captured_at BETWEEN s.as_of - $age AND s.as_of AND pipeline NOT IN ($own, 'withheld') ORDER BY ALL
"""
_ADVICE = {
    "no_price": "The strategy needs the market's price, and they have none. Unset show_price and market_weight, or "
    'choose cases with --where "price IS NOT NULL".',
    "training_case": "Its prompt was learned from them. Only the held-out events are tested, so nothing need be done.",
    "before_prompt": "Its prompt was learned from later outcomes. Test it on cases after the prompt's learned_from.",
    "prompt_outdated": "Its prompt has been learned again since. Run the same command once more.",
    "member_missing": "One of its members has not answered them. Run or import the members on the same cases.",
}


def why_skipped(home: Home, forecaster: Forecaster, version: str, selected: pa.Table) -> list[str]:
    """A sentence or two for each reason."""
    since = None if forecaster.live else forecaster.starts_at and zoneless(forecaster.starts_at)
    about = {"forecaster": forecaster.name, "version": version, "since": since}
    return [
        f"Skipped {counted(row['n'], 'case')}{_explained(home, forecaster, row['reason'], selected)}"
        for row in home.store.rows(_REASONS, about, selected=selected)
    ]


def _explained(home: Home, forecaster: Forecaster, reason: str, selected: pa.Table) -> str:
    if reason == "too_early":
        return _too_early(forecaster)
    if reason == "no_snapshots":
        return f" ({reason}). {_no_snapshots(home, forecaster, selected)}"
    return f" ({reason}). " + _ADVICE.get(reason, "The view `exclusions` lists them, and --where can leave them out.")


def _too_early(forecaster: Forecaster) -> str:
    start = f"{forecaster.starts_at:%Y-%m-%d}"
    if forecaster.model and forecaster.model.cutoff:
        return f" (before_cutoff). The model may know what happened before {start}, so only later cases can test it."
    return (
        f" (before_release). The model may know what happened before {start}. If you trust an earlier knowledge "
        f"cutoff, add `cutoff = YYYY-MM-DD` under {forecaster.table}."
    )


def _no_snapshots(home: Home, forecaster: Forecaster, selected: pa.Table) -> str:
    context = getattr(getattr(forecaster.strategy, "options", None), "context", None)
    if context is None:
        return "One of its members needs snapshots, and they have none."
    backtest = home.settings.backtest
    others = home.store.query(_PIPELINES, {"age": backtest.max_snapshot_age, "own": context}, selected=selected)
    lack = f'It has context = "{context}", and they have no such snapshot from the last '
    lack += f"{backtest.max_snapshot_age_days:g} days before as_of."
    if others.num_rows:
        return f"{lack} The selected cases have snapshots of {listed(others[0].to_pylist())}: set context to that."
    return (
        f"{lack} The past cannot be captured: unset context, bring evidence with `forecast import snapshots`, or "
        "collect it from now on with `forecast snapshot`."
    )
