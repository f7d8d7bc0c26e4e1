"""The early read in words: how models compare on later prices, while outcomes are still to come."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from forecast_assets.report.blocks import Block, Notes, count, interval, signed, table, text
from forecast_assets.report.results import MOST_ROWS, Results, is_users
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.results import EARLY_DAYS
from forecast_assets.utils.phrases import counted

if TYPE_CHECKING:
    from forecast_assets.evaluation.panel import Panel

_METHOD = (
    f"The early read scores a case against its price {EARLY_DAYS} days later, or its outcome if it settled by then. "
    "That penalises a model for knowing what the market has yet to learn, so it sets no rank and no winner. "
    "Forecasters that were given the price, are blended with it or follow it closely are left out."
)


def early_read(results: Results, including: Collection[str] = (), every: bool = False) -> list[Block]:
    """A paragraph, about `including` if it can be, and with `every` a table. Empty if there is nothing to add."""
    if results.question_type != "binary" or not (pairs := results.rows("early_comparisons", "a, b")):
        return []

    def interest(pair: Row) -> tuple[int, int, int]:
        """Never by the scores: the widest of many gaps would mostly be luck."""
        names = pair["a"], pair["b"]
        own = sum(is_users(results.by_name[name]) for name in names if name in results.by_name)
        return sum(name in including for name in names), own, pair["n"] - pair["scored_n"]

    pairs.sort(key=interest, reverse=True)
    if not every:
        # A pair is worth a paragraph if prices reach well beyond its outcomes, and it concerns the run, if any.
        first = pairs[0]
        adds = first["n"] >= 1.25 * first["scored_n"] and (not including or interest(first)[0])
        more = f" The view `early_comparisons` has {len(pairs):,} pairs." if pairs[1:] else ""
        return [_in_words(results, first) + more] if adds else []
    fields = (
        *(
            text("Model", "a"),
            text("Against", "b"),
            count("Cases", "n"),
            count("With an outcome that counts", "scored_n"),
        ),
        *(signed("Lead", "lead"), interval(results.confidence), text("Leans to", "leans_to")),
    )
    rows = [_as_lead(pair) for pair in pairs[:MOST_ROWS]]
    return [_in_words(results, pairs[0]), table("Early read (provisional)", rows, fields), Notes([_METHOD])]


def early_pair(results: Results, a: str, b: str, panels: "Sequence[Panel] | None" = None) -> str:
    """The early read of two of `results.sample`'s versions, from the records. Empty if there is nothing to add.

    `panels` are those of the two, if they have been read.
    """
    from forecast_assets.evaluation.early import early_comparisons
    from forecast_assets.evaluation.panel import read_panel

    home, sample = results.home, results.sample
    assert sample
    panel = panels[0] if panels else read_panel(home, {name: sample.versions[name] for name in (a, b)}, sample.cases)
    return "".join(
        _in_words(results, pair) for pair in early_comparisons(home, panel) if {pair["a"], pair["b"]} == {a, b}
    )


def _as_lead(pair: Row) -> Row:
    """Positive is better for `a`, as everywhere else that results are shown."""
    low, high = (None, None) if pair["low"] is None else (-pair["high"], -pair["low"])
    return pair | {"lead": -pair["difference"], "low": low, "high": high}


def _in_words(results: Results, pair: Row) -> str:
    (closer, other), lead = (pair["a"], pair["b"]), _as_lead(pair)
    if lead["lead"] < 0:
        (other, closer), lead = (closer, other), pair | {"lead": pair["difference"]}
    finding = f"{closer} is closer than {other} to the prices of {EARLY_DAYS} days later"
    if not pair["difference"]:
        return f"Early read, provisional: {closer} and {other} are equally close to the later prices."
    if pair["events"] < results.settings.min_events:
        finding = f"there are too few events to say that {finding}"
    elif not pair["leans_to"]:
        finding = f"it is not clear that {finding}"
    size = f"{lead['lead']:.4f}"
    if lead["low"] is not None:
        size += f" ({results.confidence} interval {lead['low']:+z.4f} to {lead['high']:+z.4f})"
    care = f" Take care: {pair['caveat']}." if pair["caveat"] else ""
    return (
        f"Early read, provisional: {finding}. It leads by {size} on {counted(pair['n'], 'case')} from "
        f"{counted(pair['distinct_dates'], 'date')}, {pair['n'] - pair['scored_n']:,} of them still waiting to be "
        f"scored. Only outcomes can name a winner.{care}"
    )
