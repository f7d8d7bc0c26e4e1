"""What to do about a comparison that is still open."""

from forecast_assets.report.results import Results
from forecast_assets.report.verdicts import Lead
from forecast_assets.store.tables.results import OLD_PRICE, UNJUDGED_CONTEXT, UNJUDGED_WORDING

_REMEDIES = {
    UNJUDGED_CONTEXT: "`forecast audit --judge MODEL` reads that context.",
    UNJUDGED_WORDING: "`forecast audit --judge MODEL` reads that wording.",
}


def what_would_settle(results: Results, lead: Lead) -> str:
    """What to do next about a pair. Empty if it is settled."""
    # Imported here, since it loads SciPy.
    from forecast_assets.report.power import history_to_settle

    said = [_REMEDIES[cause] for cause in lead.doubts if cause != OLD_PRICE]
    # More weeks cannot clear a leak, but they do bring fresh prices.
    if not (lead.established or lead.clear_but_doubted) or OLD_PRICE in lead.doubts:
        said.append(history_to_settle(results, lead.pair))
    return " ".join(filter(None, said))
