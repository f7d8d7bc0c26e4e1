"""Shows the papers' differences in Brier as gains, so that positive is better there as it is everywhere else.

The views keep the papers' sign: a `difference`, `estimate` or `change` is negative where the Brier score improves.
"""

from collections.abc import Sequence

from forecast_assets.store.schema import Row

MEANING = "A gain is a fall in the Brier score, so positive is better. The views store it with the opposite sign."
# The column that holds a change in Brier, in the views where it is not called `difference`.
_CHANGES = {"conversation_rounds": "change"} | dict.fromkeys(
    (
        *("snapshot_model", "granularity_contrasts", "staleness_trend", "staleness_contrasts"),
        *("round_trend", "final_prompts", "prompt_versions"),
    ),
    "estimate",
)


def as_gains(view: str, rows: Sequence[Row]) -> list[Row]:
    """The rows with each change in Brier moved to `gain`, and with `low` and `high` as the gain's interval."""
    column = _CHANGES.get(view, "difference")
    return [_flipped(row, column) if _is_change(row, column) else row | {"gain": None} for row in rows]


def with_gain(view: str, columns: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """The columns to show for rows from `as_gains`. The stored column stays only if some row still uses it."""
    column = _CHANGES.get(view, "difference")
    shown = ["gain", column] if any(row.get(column) is not None for row in rows) else ["gain"]
    return [name for listed in columns for name in (shown if listed == column else [listed])]


def _is_change(row: Row, column: str) -> bool:
    term = row.get("term") or ""
    other = term == "intercept" or term.endswith("_variance") or row.get("measure") == "probability"
    return row.get(column) is not None and not other


def _flipped(row: Row, column: str) -> Row:
    low, high = (None if row.get(end) is None else -row[end] for end in ("high", "low"))
    return row | {"gain": -row[column], column: None, "low": low, "high": high}
