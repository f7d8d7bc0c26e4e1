"""Prints results: the headline, a short table for each rank group, and the caveats."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from forecast_assets.cli.live_skill import print_live_skill
from forecast_assets.cli.output import dollars, figure, paragraph, print_columns, say
from forecast_assets.cli.typed_leaderboards import print_typed_tables
from forecast_assets.evaluation.lead import Lead
from forecast_assets.evaluation.results import MOST_ROWS, RankGroup, Results, featured, loss_of, questions_of
from forecast_assets.evaluation.typed.results import typed_legend, typed_results
from forecast_assets.report.caveats import caveats, left_out, provenance, skill_meaning, tests_used, typed_caveats
from forecast_assets.report.headline import headline, lead_in_words, what_would_settle
from forecast_assets.store.schema import Row
from forecast_assets.utils.phrases import counted

if TYPE_CHECKING:
    from forecast_assets.home import Home

# The most rows in a table: that has another beside it, in the brief form, and that is not the first of its kind.
ROWS_BESIDE_ANOTHER, BRIEF_ROWS, LATER_ROWS = 15, 12, 7


def print_leaderboard(
    home: "Home", *, every: bool = False, brief: bool = False, including: Collection[str] = ()
) -> None:
    """The results of the last evaluation."""
    print_results(Results(home), every=every, brief=brief, including=including)


def print_results(
    results: Results, *, every: bool = False, brief: bool = False, including: Collection[str] = ()
) -> None:
    """`every` prints all groups and rows, and `brief` only the first group. The names in `including` get a row."""
    if not results.board:
        say("There are no forecasts to score yet. Run `forecast backtest`.")
        return
    groups = results.groups if every else results.groups[:1] if brief else results.main_groups
    answer, *details = headline(results, groups if brief else None)
    paragraph(f"{'SYNTHETIC: ' * results.home.synthetic}{answer}")
    for text in details:
        paragraph(text)
    most = BRIEF_ROWS if brief else ROWS_BESIDE_ANOTHER if len(groups) > 1 else MOST_ROWS
    shown: list[str] = []
    for group in groups:
        room = most if group in results.first_groups else LATER_ROWS
        rows = group.rows if every else featured(group.rows, room, including)
        shown += [row["forecaster"] for row in rows]
        say(f"\n{results.title(group)}" + f" ({len(rows)} of {len(group.rows):,})" * (len(rows) < len(group.rows)))
        _print_group(results, group, results.with_unscored(group, rows))
    typed = {own: print_typed_tables(own, every, including) for own in ([] if brief else typed_results(results))}
    say()
    paragraph(_legend(results, groups, shown, list(typed)))
    # With no binary score at all, each forecaster would be listed as having none.
    notes = list(caveats(results, shown)) if groups or not typed else []
    if typed:
        paragraph(typed_legend(list(typed)))
    for own, names in typed.items():
        said = [*tests_used(own, own.groups), *provenance(own.board)]
        notes += [note for note in said if note not in (*notes, *tests_used(results, groups))]
        notes += [f"{own.name}: {note[0].lower()}{note[1:]}" for note in typed_caveats(own, names)]
    if not brief:
        notes = [*tests_used(results, groups), *notes, left_out(results, groups)]
    for note in filter(None, notes):
        paragraph(note)
    if any(len(names) < sum(len(g.rows) for g in own.groups) for own, names in ((results, shown), *typed.items())):
        everyone = {row["forecaster"] for own in (results, *typed) for row in own.scored}
        command = "--all" if results.sample else "`forecast evaluate --all`"
        say(f"{command} prints every table in full, with {counted(len(everyone), 'forecaster')}.")
    if not brief and results.live:
        print_live_skill(results)


def print_pair(home: "Home", a: str, b: str) -> None:
    """The test of one pair, in a few lines."""
    from forecast_assets.evaluation.compare import compare

    results, lead = Results(home), Lead(a, compare(home, a, b))
    paragraph(
        f"On {questions_of(lead.pair)}, {a} has a {loss_of(lead.pair)} of {lead.pair['brier_a']:.4f} and {b} of "
        f"{lead.pair['brier_b']:.4f}. The lead of the first is {lead_in_words(results, lead)}. "
        f"{what_would_settle(results, lead)}"
    )


def _print_group(results: Results, group: RankGroup, rows: list[Row]) -> None:
    board = [results.by_name[row["forecaster"]] for row in rows]
    columns: dict[str, list[Any]] = {
        "rank": [row["rank"] for row in rows],
        "": list(map(results.marks, rows)),
        "forecaster": [row["forecaster"] for row in rows],
        "cases": [f"{row['n']:,}" for row in rows],
        "events": [f"{row['events']:,}" for row in rows],
        "brier": [figure(row["brier"], ".4f") for row in rows],
    }
    if group.priced:
        leads = list(map(results.against_market(group).get, columns["forecaster"]))
        columns["skill"] = [figure(row["edge"], "+z.4f") for row in rows]
        columns[f"{results.confidence} interval"] = [lead and lead.span for lead in leads]
        columns["vs market (own test)"] = [lead and lead.short_verdict for lead in leads]
    else:
        indexes = results.indexes(group)
        columns["index"] = [figure(indexes.get(name, {}).get("brier_index"), ".1f") for name in columns["forecaster"]]
    # These two cover all of a forecaster's cases, so they are printed once, in the group that ranks it.
    here = [row if row["rank_group"] in (group.number, None) else {} for row in board]
    columns["failed"] = [row.get("failed") or None for row in here]
    columns["cost"] = [dollars(row.get("cost_usd")) for row in here]
    print_columns(columns)


def _legend(results: Results, groups: Sequence[RankGroup], shown: list[str], typed: Sequence[Results]) -> str:
    every_group = [*groups, *(group for own in typed for group in own.groups)]
    parts = (
        f"Scores are on {results.cases}, weighed equally.",
        any(row["could_be_best"] for group in every_group for row in group.rows) and "* could be best.",
        any(row["unfinished"] for own in (results, *typed) for row in own.board) and "! is unfinished.",
        any(group.priced for group in groups) and skill_meaning(results, shown),
        not all(group.priced for group in groups)
        and "The Index allows for difficulty: 100 is perfect, 50 is a coin. Its level is not ForecastBench's.",
    )
    return " ".join(part for part in parts if part)
