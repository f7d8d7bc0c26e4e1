"""What the rows of `live_skill` say, for the terminal and the report."""

from collections.abc import Sequence

from forecast_assets.store.schema import Row
from forecast_assets.utils.phrases import counted, listed

WORSE, BETTER = "worse_live", "better_live"
LEGEND = (
    "Skill is the market's loss minus the forecaster's, or a uniform guess's where a question has no price. The gap is "
    "live skill minus backtest skill. The two rest on different questions, which can cause a gap too."
)


def sort_of_question(row: Row) -> str:
    return row["question_type"] + ", unpriced" * (row["reference"] == "uniform")


def live_headline(rows: Sequence[Row]) -> str:
    """The answer to whether any backtest flatters, in a sentence or two."""
    waiting = sum(row["waiting"] for row in rows)
    to_come = f" {counted(waiting, 'live forecast')} {'is' if waiting == 1 else 'are'} still to be scored." * bool(
        waiting
    )
    if not any(row["live_n"] for row in rows):
        return f"No live forecast has been scored yet.{to_come}"
    worse = [row for row in rows if row["finding"] == WORSE]
    established = list(dict.fromkeys(row["forecaster"] for row in worse if row["established"]))
    so_far = list(dict.fromkeys(row["forecaster"] for row in worse if row["forecaster"] not in established))
    found = []
    if established:
        found.append(f"Live, {listed(established)} did worse than in backtests, which leak or flatter.")
    if so_far:
        found.append(
            f"Live, {listed(so_far)} did worse than in backtests on the dates so far, so check for a leak. "
            "To rule out a bad week, each side needs three weeks of cases."
        )
    if found:
        return " ".join(found) + to_come
    if not any(row["backtest_n"] and row["live_n"] for row in rows):
        return f"No forecaster has both live and backtest scores to compare.{to_come}"
    return f"No forecaster is shown to do worse live than in backtests. A gap within its interval is possible.{to_come}"
