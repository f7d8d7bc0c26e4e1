"""Prints results: the headline, a short table for each rank group, and the caveats."""

import textwrap
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from forecast_assets.cli.output import print_table, say
from forecast_assets.evaluation.caveats import caveats, left_out, skill_meaning, tests_used
from forecast_assets.evaluation.headline import headline, lead_in_words, what_would_settle
from forecast_assets.evaluation.lead import Lead
from forecast_assets.evaluation.results import MOST_ROWS, QUESTIONS, RankGroup, Results, Row, featured
from forecast_assets.utils.phrases import counted

if TYPE_CHECKING:
    from forecast_assets.home import Home

WIDTH = 110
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
        _print_group(results, group, rows)
    say()
    paragraph(_legend(results, groups, shown))
    notes = list(caveats(results, shown))
    if not brief:
        notes = [*tests_used(results, groups), *notes, left_out(results, groups)]
    for note in filter(None, notes):
        paragraph(note)
    if len(shown) < sum(len(group.rows) for group in results.groups):
        command = "--all" if results.sample else "`forecast evaluate --all`"
        say(f"{command} prints every table in full, with {counted(len(results.scored), 'forecaster')}.")


def print_pair(home: "Home", a: str, b: str) -> None:
    """The test of one pair, in a few lines."""
    from forecast_assets.evaluation.compare import compare

    results, lead = Results(home), Lead(a, compare(home, a, b))
    paragraph(
        f"On {QUESTIONS[lead.pair['case_kind']]}, {a} has a Brier of {lead.pair['brier_a']:.4f} and {b} of "
        f"{lead.pair['brier_b']:.4f}. The lead of the first is {lead_in_words(results, lead)}. "
        f"{what_would_settle(results, lead)}"
    )


def paragraph(text: str) -> None:
    say(textwrap.fill(text, WIDTH, subsequent_indent="  ", break_on_hyphens=False))


def _print_group(results: Results, group: RankGroup, rows: list[Row]) -> None:
    board = [results.by_name[row["forecaster"]] for row in rows]
    columns: dict[str, list[Any]] = {
        "rank": [row["rank"] for row in rows],
        "": ["*" if row["could_be_best"] else "" for row in rows],
        "forecaster": [row["forecaster"] for row in rows],
        "cases": [f"{row['n']:,}" for row in rows],
        "events": [f"{row['events']:,}" for row in rows],
        "brier": [_figure(row["brier"], ".4f") for row in rows],
    }
    if group.priced:
        leads = list(map(results.against_market(group).get, columns["forecaster"]))
        columns["skill"] = [_figure(row["edge"], "+z.4f") for row in rows]
        columns[f"{results.confidence} interval"] = [lead and lead.span for lead in leads]
        columns["vs market (own test)"] = [lead and lead.short_verdict for lead in leads]
    else:
        indexes = results.indexes(group)
        columns["index"] = [_figure(indexes.get(name, {}).get("brier_index"), ".1f") for name in columns["forecaster"]]
    # These two cover all of a forecaster's cases, so they are printed once, in the group that ranks it.
    here = [row if row["rank_group"] == group.number else {} for row in board]
    columns["failed"] = [row.get("failed") or None for row in here]
    columns["cost"] = [_dollars(row.get("cost_usd")) for row in here]
    filled = {header: cells for header, cells in columns.items() if any(cells)}
    print_table(list(filled), zip(*filled.values(), strict=True))


def _legend(results: Results, groups: Sequence[RankGroup], shown: list[str]) -> str:
    parts = (
        f"Scores are on {results.cases}, weighed equally.",
        any(row["could_be_best"] for group in groups for row in group.rows) and "* could be best.",
        any(group.priced for group in groups) and skill_meaning(results, shown),
        not all(group.priced for group in groups) and "The Index allows for difficulty: 100 is perfect, 50 is a coin.",
    )
    return " ".join(part for part in parts if part)


def _figure(value: float | None, style: str) -> str | None:
    return None if value is None else format(value, style)


def _dollars(cost: float | None) -> str | None:
    return None if not cost else f"${cost:,.4f}" if cost < 0.1 else f"${cost:,.2f}"
