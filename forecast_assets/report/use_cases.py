"""The steps of each request for results. `api/` and Dagster's jobs both take these, and assemble nothing themselves."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from forecast_assets.cases.building import LATER_INPUTS, refresh_cases
from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.compare import compare_in
from forecast_assets.evaluation.evaluate import evaluate, filtered_tables
from forecast_assets.evaluation.live_skill import live_skill
from forecast_assets.evaluation.panel import read_panels
from forecast_assets.evaluation.result_filter import ResultFilter, Sample, named_sample
from forecast_assets.evaluation.version_history import list_versions
from forecast_assets.forecasters.names import stored_versions
from forecast_assets.forecasters.search_changes import mark_changed_searches
from forecast_assets.home import Home
from forecast_assets.leaks.run import audit
from forecast_assets.report.blocks import Block, Headline
from forecast_assets.report.costliest import costliest_cases, named_panels
from forecast_assets.report.early import early_pair
from forecast_assets.report.pairs import pair_in_full, versions_in_words
from forecast_assets.report.patterns import loss_patterns
from forecast_assets.report.results import Results
from forecast_assets.store.seals import seal
from forecast_assets.store.tables.live import LIVE_SKILL


class Comparison(dict):
    """A row of `comparisons`. `blocks` is what the command and Dagster's UI show of it."""

    blocks: Sequence[Block] = ()


class ShownRows(pd.DataFrame):
    """Rows. `blocks` is what the command and Dagster's UI show of them."""

    _metadata = ["blocks"]
    blocks: Sequence[Block] = ()


def results_for(home: Home, chosen: ResultFilter, opened_by: str) -> Results:
    """Bring the cases and the audit up to date and evaluate, as the job `evaluate` does. No model is asked.

    The results are computed for the chosen cases and forecasters. Only if nothing is chosen are they stored.
    """
    refresh_cases(home)
    if case_id := home.store.value(LATER_INPUTS):
        raise ForecastError(f"The check no_input_after_as_of fails: {case_id} holds something from after its as_of.")
    mark_changed_searches(home)
    if audit(home, keyless=True).cut:
        refresh_cases(home)
    if home.store.written:
        seal(home.store)
    if chosen:
        return filtered_results(home, chosen.applied(home, opened_by))
    from forecast_assets.papers.analyses.analyse import analyse

    evaluate(home)
    home.store.publish(LIVE_SKILL, live_skill(home))
    analyse(home)
    return Results(home)


def filtered_results(home: Home, sample: Sample) -> Results:
    return Results(home, filtered_tables(home, sample), sample)


def results_of_run(home: Home, names: Sequence[str], cases: pa.Table, where: str | None, split: str | None) -> Results:
    """Those of a backtest's own forecasters, on its own cases."""
    ran = tuple(name for name, row in stored_versions(home.store, names).items() if not row["time_blind"])
    return filtered_results(home, ResultFilter(where, split, ran).applied(home, "backtest").within(cases))


def compare(home: Home, a: str, b: str, where: str | None = None, split: str | None = None) -> Comparison:
    results = Results(home, sample=(sample := named_sample(home, (a, b), where, split, "compare")))
    panels = list(read_panels(home, sample.versions, sample.cases))
    try:
        compared = Comparison(compare_in(home, sample, a, b, panels), notes=results.notes)
    except ForecastError as error:
        raise ForecastError(f"{error} {early_pair(results, a, b, panels)}".rstrip()) from None
    compared.blocks = pair_in_full(results, compared, panels)
    return compared


def costliest(
    home: Home, forecaster: str, against: str | None, limit: int, where: str | None, split: str | None
) -> ShownRows:
    if not (isinstance(limit, int) and limit >= 1):
        raise ForecastError(f"`limit` is a number of cases, 1 or more, not {limit!r}.")
    sample = named_sample(home, [forecaster, against] if against else [forecaster], where, split, "errors")
    results, panels = Results(home, sample=sample), named_panels(home, sample)
    rows, blocks = costliest_cases(results, panels, forecaster, against, limit)
    first, *more = loss_patterns(results, forecaster, against, panels)
    listing = ShownRows(rows.to_pandas())
    listing.blocks = [Headline(results.with_banner(results.label + first)), *more, *blocks]
    return listing


def versions(home: Home, forecaster: str | None) -> ShownRows:
    listing = ShownRows(rows := list_versions(home, forecaster or None))
    listing.blocks = versions_in_words(rows, named=not forecaster)
    return listing
