"""Results for chosen cases and forecasters. They are computed when asked for, and never stored."""

from forecast_assets.evaluation.comparisons import FIXED
from forecast_assets.evaluation.evaluate import last_looks, result_tables
from forecast_assets.evaluation.live_skill import live_skill
from forecast_assets.evaluation.panel import read_panels
from forecast_assets.evaluation.result_filter import Sample
from forecast_assets.home import Home
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.live import LIVE_SKILL
from forecast_assets.store.tables.results import COMPARISONS, COMPARISONS_BY_KIND, LEADERBOARDS, TYPED_COMPARISONS


def filtered_tables(home: Home, sample: Sample) -> dict[str, list[Row]]:
    """Every result table by name, for a sample's cases and forecasters. Nothing is stored."""
    settings = home.settings.evaluation
    if sample.asked.split and settings.test == "auto":
        # A split's sample is fixed beforehand, and is meant to be looked at once.
        settings = settings.model_copy(update={"test": FIXED})
    panels = list(read_panels(home, sample.versions, sample.cases))
    # Chosen cases that have all settled are a sample of their own, and this is the first look at it.
    complete = sample.cases is not None and not panels[0].cases.unsettled.any()
    # Otherwise the stored looks count as looks. Their evidence may rest on other cases, so it is left out.
    earlier = [] if complete else [row | {"anytime_p": None, "winner": None} for row in last_looks(home)]
    tables = result_tables(panels, settings, home.store.now(), earlier)
    tables[LIVE_SKILL.name] = live_skill(home, sample)
    if sample.exploratory:
        for table in (COMPARISONS, COMPARISONS_BY_KIND, TYPED_COMPARISONS):
            tables[table.name] = [sample.labelled(pair) for pair in tables[table.name]]
        for row in (row for board in LEADERBOARDS.values() for row in tables[board.name]):
            row["market_verdict"] = row["market_verdict"] and f"{row['market_verdict']} (exploratory)"
    return tables
