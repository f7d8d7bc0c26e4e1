"""Prints the stored leaderboard, with what a reader needs in order not to misread it."""

import textwrap
from typing import TYPE_CHECKING, Any

from forecast_assets.cli.output import print_table, say
from forecast_assets.evaluation.caveats import (
    confidence,
    counted,
    leaderboard_notes,
    telling_pairs,
    tested_pairs,
    which_cases,
)

if TYPE_CHECKING:
    from forecast_assets.home import Home

WIDTH = 110
MOST_VERDICTS = 12

Row = dict[str, Any]


def print_leaderboard(home: "Home") -> None:
    """The leaderboard as of the last evaluation, its notes, and the verdicts that matter most."""
    rows = home.store.rows("SELECT * FROM leaderboard ORDER BY rank, index_group, brier_index DESC, forecaster")
    if not rows:
        say("There are no forecasts to score yet. Run `forecast backtest`.")
        return
    cases = which_cases(rows[0]["include_early"])
    paragraph(f"{'SYNTHETIC l' if home.synthetic else 'L'}eaderboard on {cases}. Cases weigh equally.")
    say()
    interval = f"{confidence(home)} interval"
    print_table(
        ("rank", "forecaster", "n", "events", "failed", "brier", "priced", "skill", interval, "cost"), map(_line, rows)
    )
    say()
    for note in leaderboard_notes(rows):
        paragraph(note)
    _print_index(home, rows)
    _print_verdicts(home, rows)


def paragraph(text: str, indent: str = "") -> None:
    say(textwrap.fill(text, WIDTH, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False))


def _line(row: Row) -> list[Any]:
    cost = row["cost_usd"]
    return [
        row["rank"],
        row["forecaster"],
        *(f"{row[name]:,}" for name in ("n", "events", "failed")),
        _figure(row["brier"], ".4f"),
        f"{row['priced_n']:,}",
        _figure(row["skill"], "+.4f"),
        None if row["skill_low"] is None else f"{row['skill_low']:+.4f} to {row['skill_high']:+.4f}",
        None if cost is None else f"${cost:,.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}",
    ]


def _figure(value: float | None, style: str) -> str | None:
    return None if value is None else format(value, style)


def _print_index(home: "Home", rows: list[Row]) -> None:
    # Skill says nothing about cases without a price, so the Index is shown wherever there are some.
    if all(row["n"] == row["priced_n"] for row in rows):
        return
    scores = home.store.rows("""
        SELECT * FROM adjusted_scores WHERE index_group LIKE 'unpriced%'
        QUALIFY count(*) OVER (PARTITION BY index_group) > 1
        ORDER BY length(index_group), index_group, index_rank NULLS LAST, brier_index DESC, forecaster
    """)
    if not scores:
        return
    say()
    paragraph("Cases without a price, by difficulty-adjusted Index (50 is a coin). Compare only within a group.")
    say()
    print_table(
        ("group", "index rank", "forecaster", "n", "events", "index", "adjusted brier", f"{confidence(home)} interval"),
        (
            [
                *(row[name] for name in ("index_group", "index_rank", "forecaster")),
                *(f"{row[name]:,}" for name in ("n", "events")),
                f"{row['brier_index']:.1f}",
                f"{row['adjusted_brier']:.4f}" + (" (floored)" if row["adjusted_floored"] else ""),
                None if row["adjusted_low"] is None else f"{row['adjusted_low']:.4f} to {row['adjusted_high']:.4f}",
            ]
            for row in scores
        ),
    )


def _print_verdicts(home: "Home", rows: list[Row]) -> None:
    pairs = {frozenset((row["a"], row["b"])): row for row in home.store.rows("SELECT * FROM comparisons")}
    if not pairs:
        return
    say()
    paragraph(f"Verdicts on shared cases, Holm-corrected over {counted(tested_pairs(pairs), 'pair')}:")
    shown = telling_pairs([row["forecaster"] for row in rows], pairs)
    for first, pair in shown[:MOST_VERDICTS]:
        second, gap = (pair["b"], pair["difference"]) if first == pair["a"] else (pair["a"], -pair["difference"])
        facts = f"Brier {gap + 0:+.4f} on {counted(pair['events'], 'event')}"
        if pair["price_age_days"] is not None:
            facts += f", price {pair['price_age_days']:.1f} days old"
        paragraph(f"{first} vs {second} ({facts}): {pair['verdict']}", indent="  ")
    paragraph(
        "Repeated looks inflate false wins, so treat a verdict as provisional while cases are still being added. "
        'Every pair: forecast sql "FROM comparisons". One pair: forecast compare A B.'
    )
