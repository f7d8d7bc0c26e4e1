"""Prints the stored leaderboard, with what a reader needs in order not to misread it."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from forecast_assets.cli.output import print_table, say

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
    for note in _notes(rows):
        paragraph(note)
    _print_index(home, rows)
    _print_verdicts(home, rows)


def paragraph(text: str, indent: str = "") -> None:
    say(textwrap.fill(text, WIDTH, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False))


def which_cases(include_early: bool) -> str:
    return "all settled cases, early ones included" if include_early else "matured cases"


def confidence(home: "Home") -> str:
    return f"{100 * (1 - home.settings.evaluation.alpha):g}%"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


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


def _notes(rows: list[Row]) -> Iterator[str]:
    if ages := [row["price_age_days"] for row in rows if row["priced_n"]]:
        age = " to ".join(dict.fromkeys(f"{days:.1f}" for days in (min(ages), max(ages))))
        yield (
            "Rank is by skill: the market's Brier minus the forecaster's on the same priced cases, so positive beats "
            f"the market. The market's price was on average {age} days old."
        )
    yield "Lower Brier is better, but only on the same cases. Intervals are clustered by event" + (
        ", or by date where that is wider." if any(row["clustered_by"] == "as_of" for row in rows) else "."
    )
    for reason, names in _names_by(rows, "unranked").items():
        yield f"Not ranked ({reason}): {names}."
    if early := _counts(rows, "early"):
        fate = "are included, and most such settle YES" if rows[0]["include_early"] else "wait until that close"
        yield f"Early cases, settled before their scheduled close, {fate}: {early}."
    if before := _counts(rows, "before_release"):
        yield f"Cases from before the model's release (before_release) are included and may be known to it: {before}."
    if unverified := [row["forecaster"] for row in rows if not row["verified"]]:
        yield f"Imported and unverified, since they cannot be checked for leaks: {', '.join(unverified)}."


def _names_by(rows: list[Row], column: str) -> dict[Any, str]:
    values = dict.fromkeys(row[column] for row in rows if row[column])
    return {value: ", ".join(row["forecaster"] for row in rows if row[column] == value) for value in values}


def _counts(rows: list[Row], column: str) -> str:
    return "; ".join(f"{count:,} for {names}" for count, names in _names_by(rows, column).items())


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
    paragraph(f"Verdicts on shared cases, Holm-corrected over {counted(_tested(pairs), 'pair')}:")
    shown = _telling_pairs([row["forecaster"] for row in rows], pairs)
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


def _tested(pairs: dict[frozenset[str], Row]) -> int:
    return sum(pair["p_value"] is not None for pair in pairs.values())


def _telling_pairs(names: list[str], pairs: dict[frozenset[str], Row]) -> list[tuple[str, Row]]:
    """From the top down: each forecaster against the next one that it shares cases with, and against the market."""
    chosen: dict[frozenset[str], tuple[str, Row]] = {}
    for place, name in enumerate(names):
        below = [other for other in names[place + 1 :] if frozenset((name, other)) in pairs]
        for other in [*below[:1], "market"]:
            if (key := frozenset((name, other))) in pairs:
                chosen.setdefault(key, (name, pairs[key]))
    return list(chosen.values())
