"""A run's first result: each forecaster that was edited, against its previous version on the same cases."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa

from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.compare import compare_in
from forecast_assets.evaluation.result_filter import ResultFilter, Sample
from forecast_assets.forecasters.names import PREVIOUS
from forecast_assets.home import Home
from forecast_assets.store.schema import Row
from forecast_assets.strategies.baselines import BASELINES

# A sweep whose shared prompt was edited has hundreds of new versions.
MOST_EDITS = 5


@dataclass(frozen=True)
class Edit:
    """`pair` is a row like those of `compare`, or None if the two versions share no scored case in the sample."""

    current: Row
    previous: Row
    sample: Sample
    pair: Row | None


def edits(home: Home, names: Collection[str], cases: pa.Table, split: str | None) -> list[Edit]:
    """For those of the named forecasters that have a previous version."""
    rows = home.store.rows(
        """
        FROM forecaster_versions WHERE list_contains($names::VARCHAR[], forecaster) AND (current OR previous)
        QUALIFY count(*) OVER (PARTITION BY forecaster) = 2 ORDER BY forecaster, previous
        """,
        {"names": [name for name in names if name not in BASELINES]},
    )
    found = []
    for current, previous in list(zip(rows[::2], rows[1::2], strict=True))[:MOST_EDITS]:
        name, earlier = current["forecaster"], f"{current['forecaster']}@{PREVIOUS}"
        # The previous version has seen the test only if it was run on it, so it is not named here.
        sample = ResultFilter(None, split, (name,)).applied(home, "backtest", baselines=False).within(cases)
        sample, pair = replace(sample, versions={name: current, earlier: previous}), None
        with suppress(ForecastError):
            pair = compare_in(home, sample, name, earlier)
        found.append(Edit(current, previous, sample, pair))
    return found
