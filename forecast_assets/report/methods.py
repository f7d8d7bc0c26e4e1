"""A paragraph for a paper's methods section: the cases, exclusions, test and seal behind a result."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

from forecast_assets.errors import ForecastError
from forecast_assets.report.caveats import provenance
from forecast_assets.report.funnel import reason_name
from forecast_assets.report.results import Results
from forecast_assets.report.verdicts import DOUBTS_IN_BRIEF
from forecast_assets.store.manifests import FileListing, hash_in
from forecast_assets.store.schema import Row
from forecast_assets.store.seals import seal
from forecast_assets.store.tables.results import causes_in_words
from forecast_assets.utils.grouping import grouped
from forecast_assets.utils.phrases import counted, listed

_MOST_NAMED = 5
_SCORED = """
    SELECT count(DISTINCT case_id) AS cases, count(DISTINCT event_id) AS events, min(as_of)::DATE AS first,
        max(as_of)::DATE AS last, list(DISTINCT source ORDER BY source) AS sources
    FROM {records} WHERE status = 'ok'
"""


def methods(results: Results) -> str:
    """Plain text, in which every figure is that of these results."""
    rows = [row for row in results.board if row["role"] != "baseline"] or results.board
    if not any(row["n"] for row in rows):
        raise ForecastError("There are no scored yes/no forecasts to describe. Run `forecast backtest` first.")
    steps = grouped(results.rows("all_funnels", "step"), "forecaster")
    sentences = (
        results.home.banner,
        *_cases(results, [row for row in rows if row["n"]]),
        *_choice(results),
        *_exclusions(results, rows, steps),
        *_test(results),
        *provenance(rows),
        _seal(results),
    )
    return " ".join(filter(None, sentences))


def _cases(results: Results, rows: Sequence[Row]) -> Iterator[str]:
    (scored,) = results.query(_SCORED, "attempts", [row["forecaster"] for row in rows]).to_pylist()
    first, last = scored["first"], scored["last"]
    yield (
        f"We scored {counted(len(rows), 'forecaster')} on {counted(scored['cases'], 'yes/no case')} in "
        f"{counted(scored['events'], 'event')} from {listed(scored['sources'], 10)}, asked "
        f"{f'on {first}' if first == last else f'between {first} and {last}'}."
    )
    yield "A case is one question as it stood at one instant."


def _choice(results: Results) -> Iterator[str]:
    if not (sample := results.sample):
        return
    if sample.asked.where:
        yield f"Only cases where {' '.join(sample.asked.where.split())} were chosen."
    if sample.cut and sample.exploratory:
        yield f"These development events ended before {sample.cut:%Y-%m-%d}, so the results are exploratory."
    elif sample.cut:
        yield (
            f"These are the held-out test events, first asked from {sample.cut:%Y-%m-%d} on, which "
            f"{counted(len(sample.seen), 'forecaster version')} had seen in all."
        )
    if sample.asked.forecasters:
        yield "The forecasters were chosen by name, and no correction is made for others that were tried."


def _exclusions(results: Results, rows: Sequence[Row], steps: dict[str | None, list[Row]]) -> Iterator[str]:
    if common := [step for step in steps.get(None, []) if step["reason"] != "not_chosen"]:
        cases, total = counted(common[0]["reached"], "case"), sum(step["cases"] for step in common)
        yield f"Of {cases}, {total:,} could not be scored for anyone ({_counts(common)})."
    own = {row["forecaster"]: [s for s in steps.get(row["forecaster"], []) if s["reason"] != "scored"] for row in rows}
    if len(rows) <= _MOST_NAMED:
        for row in rows:
            name, left_out = row["forecaster"], own[row["forecaster"]]
            which = "" if row["role"] != "own" or "@" in name else f" (version {row['version']})"
            without = f", leaving out {sum(s['cases'] for s in left_out):,} ({_counts(left_out)})" if left_out else ""
            yield f"The forecaster {name}{which} was scored on {counted(row['n'], 'case')}{without}."
    else:
        sizes = " to ".join(dict.fromkeys(f"{end(row['n'] for row in rows):,}" for end in (min, max)))
        by_reason = grouped((step for left_out in own.values() for step in left_out), "reason")
        summed = [{"reason": why, "cases": sum(s["cases"] for s in found)} for why, found in by_reason.items()]
        without = f", leaving out, summed over all of them: {_counts(summed)}" if summed else ""
        yield f"Each of the {len(rows):,} forecasters was scored on {sizes} cases{without}."
    early = (
        "Cases that settled before their scheduled close are included, though most such settle YES"
        if results.include_early
        else "A case counts only once its scheduled close has passed"
    )
    yield f"{early}, and a failed answer is left out, not imputed."
    if unfinished := [row["forecaster"] for row in rows if row["unfinished"]]:
        yield f"The run of {listed(unfinished)} stopped before its last case."
    if known := [row["forecaster"] for row in rows if row["before_release"]]:
        yield f"Some cases precede the release of {listed(known)}, though they follow the stated knowledge cutoff."


def _counts(steps: Sequence[Row]) -> str:
    return "; ".join(f"{reason_name(step['reason']).lower()}: {step['cases']:,}" for step in steps)


def _test(results: Results) -> Iterator[str]:
    settings, tests = results.settings, results.tests(results.groups)
    if not tests:
        yield "Accuracy is the mean Brier score. No pair of forecasters could be tested."
        return
    yield (
        "Pairs of forecasters were compared by the mean difference in Brier score on the cases that both answered, "
        "taking the largest two-sided p-value of four: from a jackknife clustered by event, from one clustered by "
        "event and calendar week, from a model of luck that may last for months, and from a variance floor for long "
        "shots."
    )
    looks = {
        "fixed": "The test is for a single look at a fixed sample.",
        "sequential": "The test is sequential (an e-value), and allows approximately for repeated looks.",
    }
    both = (
        "Pairs that had been tested before on fewer cases had a sequential test (an e-value), and the rest a fixed one."
    )
    yield looks[min(tests)] if len(tests) == 1 else both
    doubts = " or ".join(causes_in_words([cause]) for cause in DOUBTS_IN_BRIEF)
    yield (
        f"A winner needs {settings.min_events:,} events and significance at {settings.alpha:g} after Holm's correction "
        "within its family of pairs; each pair with a baseline is tested on its own. "
        f"It must also win without the cases on which its lead {doubts}. "
        f"Intervals are {results.confidence}, and unadjusted."
    )


def _seal(results: Results) -> str:
    store = results.home.store
    head = seal(store) or hash_in(FileListing.of(store.files).manifests[-1])
    return (
        f"The results are from forecast-assets {version('forecast-assets')}, on records with the SHA-256 seal {head}."
    )
