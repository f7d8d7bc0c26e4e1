"""What a reader must be told beside the leaderboard, each thing once, in the terminal and in the report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from forecast_assets.evaluation.provenance import with_refused_temperature
from forecast_assets.home import Home
from forecast_assets.imports.public_data import CREDITS
from forecast_assets.leaks.coverage import unjudged_share
from forecast_assets.report.results import RankGroup, Results, is_users
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.results import FRESH_PRICE_DAYS, OLD_PRICE
from forecast_assets.utils.grouping import grouped
from forecast_assets.utils.phrases import abridged, counted, listed

TESTS = {
    "fixed": "A fixed test is for a sample chosen in advance. Looking again as cases arrive inflates its false wins.",
    "sequential": "A sequential test (an e-value) may be looked at every day. Its guarantee is approximate.",
}
MOST_REASONS = 3
# A forecaster that says exactly 0.5 this often, and at least this many times, may be filling in for failures.
MANY_HALVES, FEWEST_HALVES = 0.1, 5


def caveats(results: Results, shown: Iterable[str]) -> Iterator[str]:
    """Those that concern the forecasters shown, or any of the user's, on any type of question."""
    names = set(shown)
    rows = {own: [row for row in own.board if row["forecaster"] in names or is_users(row)] for own in results.types}
    everyone = [row for of_type in rows.values() for row in of_type]
    yield from provenance(everyone)
    yield from _unfinished(everyone)
    for own, of_type in rows.items():
        for note in _of_one_type(own, of_type):
            yield note if own.question_type == "binary" else f"{own.words.name}: {note[0].lower()}{note[1:]}"
    if refused := with_refused_temperature(results.home) & {row["forecaster"] for row in everyone}:
        yield (
            f"Run at the model's own temperature, since it refused theirs: {listed(sorted(refused), 3)}. "
            "A gap between two that differ only in temperature is chance."
        )
    run_here = [row["forecaster"] for row in everyone if row["n"] and row["role"] == "own"]
    if run_here and (share := unjudged_share(results.home, run_here, results.sample and results.sample.cases)):
        yield (
            f"Read by no checked judge, and so not cleared of leaks: {max(share, 0.01):.0%} of the context that these "
            "forecasts were given. `forecast audit --judge MODEL` reads it."
        )


def _of_one_type(results: Results, rows: list[Row]) -> Iterator[str]:
    yield from _unranked(rows)
    yield from _market_behind(results, rows)
    yield from _old_prices(results, rows)
    yield from _halves(rows)
    yield from _miscalibrated(rows)
    yield from _timing(results, rows)


def _timing(results: Results, rows: list[Row]) -> Iterator[str]:
    if before := [row for row in rows if row["before_release"]]:
        yield f"From before the release of {_names(before)}, and so perhaps known: {_cases(before, 'before_release')}."
    rows = _without_baselines(rows)
    if early := [row for row in rows if row["early"]]:
        fate = "Included, though most such are YES" if results.include_early else "Not scored until the scheduled close"
        yield f"{fate}: {_cases(early, 'early')} that settled early."
    if overdue := [row for row in rows if row["overdue"]]:
        yield f"Overdue, and not scored: {_cases(overdue, 'overdue')} past the scheduled close with no settlement."


def provenance(rows: Sequence[Row]) -> Iterator[str]:
    """Which forecasts could draw on more than a backtest here can vouch for."""
    if any(row["role"] == "entrant" for row in rows):
        yield "ForecastBench's entrants could use the live web and the due date's news. A backtested model cannot."
    unverified = [row for row in rows if not row["verified"]]
    if imported := [row for row in unverified if row["role"] == "imported"]:
        yield f"Imported and unverified, since they cannot be checked for leaks: {_names(imported)}."
    if outside := [row for row in unverified if row["role"] != "imported"]:
        yield f"Unverified, since they rest on outside programs or files, which may use the web: {_names(outside)}."
    if unproven := [row for row in rows if row["unproven_documents"]]:
        yield f"May have read the future, in documents admitted by publication date alone: {_names(unproven)}."


def data_credits(home: Home) -> list[str]:
    """Those of the public data sets that the archive holds."""
    origins = home.store.remembered("SELECT DISTINCT origin FROM market_wordings")["origin"].to_pylist()
    return [credit for origin, credit in CREDITS.items() if origin in origins]


def standalone_caption(results: Results, caption: str, shown: str) -> str:
    """For a plot or table away from the page: adds what holds for these cases, and for the forecasters in `shown`."""
    notes = (
        results.with_banner(caption),
        f"On {results.cases}.",
        results.label,
        *results.notes,
        *provenance([row for own in results.types for row in own.board if row["forecaster"] in shown]),
        *(f"Data: {credit}" for credit in data_credits(results.home)),
    )
    return " ".join(filter(None, notes))


def tests_used(groups: Mapping[Results, Sequence[RankGroup]]) -> list[str]:
    """What each kind of test behind these groups' verdicts can be trusted for. The groups are by type of question."""
    used = {test for results, own in groups.items() for test in results.tests(own)}
    return [meaning for test, meaning in TESTS.items() if test in used]


def skill_meaning(shown: Mapping[Results, Iterable[str]]) -> str:
    """`shown` has the forecasters' names by type of question."""
    rows = _without_baselines([results.by_name[name] for results, names in shown.items() for name in names])
    loss = " or ".join(dict.fromkeys(results.words.loss for results in shown))
    meaning = f"Skill is the market's {loss} minus the forecaster's on the same cases, so positive is better."
    if not (ages := [row["price_age_days"] for row in rows if row["price_age_days"] is not None]):
        return meaning
    days = " to ".join(dict.fromkeys(f"{age:.1f}" for age in (min(ages), max(ages))))
    return f"{meaning} Prices were on average {days} days old."


def left_out(results: Results, shown: Sequence[RankGroup]) -> str:
    """A sentence on the forecasters of the other rank groups, or nothing."""
    seen = {row["forecaster"] for group in shown for row in group.rows}
    names = dict.fromkeys(row["forecaster"] for group in results.groups for row in group.members)
    apart = [name for name in names if name not in seen]
    return f"Ranked apart, because they share no case with these: {listed(apart, 3)}." if apart else ""


def _unfinished(rows: list[Row]) -> Iterator[str]:
    reasons = list(dict.fromkeys(row["unfinished"] for row in rows if row["unfinished"]))
    for reason in reasons[:MOST_REASONS]:
        who = _names(row for row in rows if row["unfinished"] == reason)
        yield f"Unfinished, and scored only on what it reached: {who}. It stopped with: {abridged(reason, 300)}"
    if more := len({row["forecaster"] for row in rows if row["unfinished"] in reasons[MOST_REASONS:]}):
        yield f"{more:,} more are unfinished. The column `unfinished` of the view `leaderboard` says why."


def _old_prices(results: Results, rows: list[Row]) -> Iterator[str]:
    names = {row["forecaster"] for row in _without_baselines(rows)}
    leads = (lead for group in results.main_groups for lead in results.against_market(group).values())
    if ahead := [lead.name for lead in leads if lead.name in names and OLD_PRICE in lead.doubts]:
        yield (
            f"Ahead of prices more than {FRESH_PRICE_DAYS} days old, which have missed the news since. That is no win "
            f"over the market: {listed(ahead, 3)}."
        )


def _unranked(rows: list[Row]) -> Iterator[str]:
    unranked = sorted((row for row in rows if row["unranked"]), key=lambda row: not is_users(row))
    reasons = list(dict.fromkeys(row["unranked"] for row in unranked))
    for reason in reasons[:MOST_REASONS]:
        yield f"Not ranked ({reason}): {_names(row for row in unranked if row['unranked'] == reason)}."
    if more := sum(row["unranked"] in reasons[MOST_REASONS:] for row in unranked):
        yield f"{more:,} more not ranked. The column `unranked` of the view `leaderboard` says why."


def _market_behind(results: Results, rows: list[Row]) -> Iterator[str]:
    """Skill is read from the prices, but its interval from the answers of `market`, which may have fewer cases."""
    names, behind = {row["forecaster"] for row in rows}, list[Row]()
    for group in results.main_groups:
        tested = {name: lead.pair["n"] for name, lead in results.against_market(group).items()}
        members = (row for row in group.members if row["forecaster"] in names)
        behind += [row for row in members if tested.get(row["forecaster"], row["n"]) < row["n"]]
    if behind:
        yield (
            f"Tested against the market on only some of their cases, since `market` has not run on the rest: "
            f"{_names(behind)}. `forecast backtest` runs it."
        )


def _halves(rows: list[Row]) -> Iterator[str]:
    many = [
        f"{row['forecaster']} ({row['halves'] / row['n']:.0%})"
        for row in rows
        if row["role"] != "baseline" and (row["halves"] or 0) >= max(MANY_HALVES * row["n"], FEWEST_HALVES)
    ]
    if many:
        yield f"Many answers of exactly 0.5, which may stand for no answer: {listed(many, 3)}."


def _miscalibrated(rows: list[Row]) -> Iterator[str]:
    """A sentence on those whose 80% intervals clearly hold too few outcomes, and one on too many."""
    for verdict, alike in grouped((row for row in rows if row["role"] != "baseline"), "coverage_verdict").items():
        if verdict not in (None, "undecided"):
            yield f"Intervals {verdict}, each by a test of its own: {_names(alike)}."


def _without_baselines(rows: list[Row]) -> list[Row]:
    # The baselines answer every case, so their figures say nothing about the forecasters beside them.
    return [row for row in rows if row["role"] != "baseline"] or rows


def _names(rows: Iterable[Row]) -> str:
    return listed(dict.fromkeys(row["forecaster"] for row in rows), 3)


def _cases(rows: list[Row], column: str) -> str:
    counts = {row[column] for row in rows}
    most = counted(max(counts), "case")
    return f"up to {most}" if len(counts) > 1 else most
