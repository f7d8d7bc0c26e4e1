"""Who is better than whom: the page's opening, and the matrix of all pairs."""

from collections.abc import Iterator

from forecast_assets.evaluation.caveats import counted, telling_pairs, tested_pairs
from forecast_assets.rendering.blocks import (
    Block,
    MacroBlock,
    Notes,
    PageSection,
    Row,
    chance,
    count,
    figure,
    interval,
    number,
    p_value,
    signed,
    span,
    table,
    text,
)
from forecast_assets.report.results import MARKET, PublishedResults, price_age

MOST_VERDICTS = 6
MOST_NAMES = 4


def headline(results: PublishedResults) -> str:
    """The answer in a sentence. A first place is called a win only as far as the corrected tests bear it out."""
    if not results.scored:
        return "There are no scored forecasts yet."
    leaders = [row["forecaster"] for row in results.board if row["rank"] == 1]
    if not leaders:
        return "No forecaster has a rank yet."
    if len(leaders) > 1:
        return f"{_names(results, leaders)} share first place."
    rivals = [row["forecaster"] for row in results.board if (row["rank"] or 0) > 1]
    winners = {rival: results.winner(leaders[0], rival) for rival in rivals}
    leader = results.label(leaders[0])
    if not rivals:
        return f"{leader} is the only ranked forecaster."
    if ahead := [rival for rival in rivals if winners[rival] == rival]:
        return f"{leader} ranks first, but is worse than {_names(results, ahead)} on the cases that they share."
    if level := [rival for rival in rivals if winners[rival] is None]:
        whom = _names(results, level) if len(level) <= 2 else f"{len(level)} of the {len(rivals)} others with a rank"
        return f"{leader} ranks first, but has not been shown to be better than {whom}."
    return f"{leader} ranks first, and is better than every other ranked forecaster."


def verdicts(results: PublishedResults) -> PageSection:
    blocks: list[Block] = [
        MacroBlock("headline", {"text": headline(results), "provisional": bool(results.pairs)}),
        *_standing(results),
    ]
    if results.pairs:
        telling = telling_pairs(list(results.by_name), results.pairs)[:MOST_VERDICTS]
        notes = [
            "Verdicts are provisional while cases are still being added, since repeated looks inflate false wins.",
            f"Each pair is tested on the {results.cases} that both answered. Cases weigh equally. Tests are clustered "
            "by event, or by date where that is more cautious, and Holm-corrected over "
            f"{counted(tested_pairs(results.pairs), 'pair')}. Intervals are for one pair alone.",
            "The Brier score is the squared error of a probability. Lower is better, and always saying 50% gets 0.25. "
            "A lead is the second forecaster's Brier minus the first's.",
        ]
        blocks += [MacroBlock("verdicts", [_card(results, first, pair) for first, pair in telling]), Notes(notes)]
    return PageSection("verdicts", "Verdicts", blocks)


def matrix(results: PublishedResults) -> PageSection:
    pairs = list(results.pairs.values())
    if not pairs:
        return PageSection("pairs", "Every pair", ["No two forecasters share a scored case."])
    letters = results.letters
    rows = [
        {"letter": letter, "name": results.label(name), "cells": [_cell(results, name, other) for other in letters]}
        for name, letter in letters.items()
    ]
    fields = (
        *(text("Forecaster", "a"), text("Against", "b"), count("Cases", "n"), count("Events", "events")),
        *(
            signed("Its Brier minus the other's", "difference"),
            interval(results.confidence),
            chance("Holm p", "p_holm"),
        ),
        *(figure("Detectable", "detectable"), figure("Cohen's d", "cohens_d", "+z.2f")),
        *(figure("Price age, days", "price_age_days", ".1f"), text("Verdict", "verdict"), text("Caveat", "caveat")),
    )
    reading = (
        "A cell is the row's lead: the column's Brier minus its own, on the cases that both answered. "
        "▲ the row is better and ▼ it is worse, after Holm's correction. Unmarked cells are undecided, and empty ones "
        f"share no case. {price_age(pairs)}"
    )
    return PageSection(
        "pairs", "Every pair", [reading, MacroBlock("matrix", rows), table("Every test", pairs, fields, True)]
    )


def _standing(results: PublishedResults) -> Iterator[str]:
    if not results.scored:
        yield (
            "Forecasts are scored once their markets have settled and closed. The funnel says where the cases are."
            if results.board
            else "Run `forecast quickstart` for a tour, or `forecast backtest` once there are settled cases."
        )
    elif not any(row["priced_n"] for row in results.board):
        yield "No scored case has a price, so there is no skill to rank by. The pairs and the Index need no price."
    elif not any(row["rank"] for row in results.board):
        yield f"A rank needs {results.settings.min_events} priced events and few failures."
    if against := {name: pair for name in results.by_name if (pair := results.pairs.get(frozenset((name, MARKET))))}:
        better = [name for name, pair in against.items() if pair["winner"] == name]
        worse = [name for name, pair in against.items() if pair["winner"] == MARKET]
        undecided = [name for name, pair in against.items() if not pair["winner"]]
        groups = {"Better than the market": better, "Worse than the market": worse, "Undecided": undecided}
        sentences = [f"{title}: {_names(results, names)}." for title, names in groups.items() if names]
        opening = [] if better else ["No forecaster has been shown to beat the market."]
        yield " ".join([*opening, *sentences, price_age(list(against.values()))])


def _names(results: PublishedResults, names: list[str]) -> str:
    shown = [results.label(name) + (" (not ranked)" if results.by_name[name]["unranked"] else "") for name in names]
    if len(shown) > MOST_NAMES:
        shown[MOST_NAMES - 1 :] = [f"{len(shown) - MOST_NAMES + 1} others"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))


def _card(results: PublishedResults, first: str, pair: Row) -> Row:
    mine, theirs = ("a", "b") if first == pair["a"] else ("b", "a")
    gap, low, high = (pair[name] for name in ("difference", "low", "high"))
    if mine == "a":
        gap, low, high = -gap, high and -high, low and -low
    facts = (
        f"Brier {number(pair[f'brier_{mine}'])} against {number(pair[f'brier_{theirs}'])} on "
        f"{counted(pair['n'], 'case')} in {counted(pair['events'], 'event')}. Lead {number(gap, '+z.4f')}"
    )
    if low is not None:
        facts += f" ({results.confidence} interval {span(low, high)}; Holm p {p_value(pair['p_holm'])})"
    if pair["price_age_days"] is not None:
        facts += f". The price was {pair['price_age_days']:.1f} days old on average"
    return pair | {"first": first, "second": pair[theirs], "facts": f"{facts}."}


def _cell(results: PublishedResults, name: str, other: str) -> Row:
    pair = results.pairs.get(frozenset((name, other)))
    if not pair:
        return {"tone": "same" if name == other else "", "text": "", "title": ""}
    tone, mark = {name: ("better", "▲"), other: ("worse", "▼"), None: ("", "")}[pair["winner"]]
    advantage = pair["difference"] * (-1 if name == pair["a"] else 1)
    title = f"{name} against {other}, on {counted(pair['events'], 'event')}: {pair['verdict']}"
    return {"tone": tone, "text": mark + number(advantage, "+z.3f"), "title": title}
