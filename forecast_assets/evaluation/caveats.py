"""What a reader must be told beside the leaderboard, in the same words on the command line and in the report."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from forecast_assets.home import Home

Row = dict[str, Any]


def which_cases(include_early: bool) -> str:
    return "all settled cases, early ones included" if include_early else "matured cases"


def confidence(home: "Home") -> str:
    return f"{100 * (1 - home.settings.evaluation.alpha):g}%"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def leaderboard_notes(rows: list[Row]) -> Iterator[str]:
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


def telling_pairs(names: list[str], pairs: dict[frozenset[str], Row]) -> list[tuple[str, Row]]:
    """From the top down: each forecaster against the next one that it shares cases with, and against the market."""
    chosen: dict[frozenset[str], tuple[str, Row]] = {}
    for place, name in enumerate(names):
        below = [other for other in names[place + 1 :] if frozenset((name, other)) in pairs]
        for other in [*below[:1], "market"]:
            if (key := frozenset((name, other))) in pairs:
                chosen.setdefault(key, (name, pairs[key]))
    return list(chosen.values())


def tested_pairs(pairs: dict[frozenset[str], Row]) -> int:
    return sum(pair["p_value"] is not None for pair in pairs.values())


def _names_by(rows: list[Row], column: str) -> dict[Any, str]:
    values = dict.fromkeys(row[column] for row in rows if row[column])
    return {value: ", ".join(row["forecaster"] for row in rows if row[column] == value) for value in values}


def _counts(rows: list[Row], column: str) -> str:
    return "; ".join(f"{count:,} for {names}" for count, names in _names_by(rows, column).items())
