"""`--wide`: tells a sheet's forecasters from its other columns of numbers, and gives each forecast a row."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.errors import ForecastError
from forecast_assets.imports import values
from forecast_assets.imports.columns import Matcher, describes_a_question, quoted_names
from forecast_assets.imports.options import ImportOptions
from forecast_assets.imports.readers.grid import Grid
from forecast_assets.imports.sheet import Sheet
from forecast_assets.store.store import Store

_QUESTION_COLUMNS = ("id", "as_of", "made_at", "option", "quantile")
_NUMBER = r"^[\s\d.,%eE$+-]*\d[\s%¢]*$"
# Both are matched against a header's words in lower case, with single spaces between them.
_OTHER_NUMBERS = re.compile(
    r"\b(year|season|volume|liquidity|brier|open interest|unnamed)\b"
    r"|^(week|month|day|round|rank|weight|count|n|number|index|row|score|points|vol|traders|forecasters|spread"
    r"|(yes |no |best )?(bid|ask)|(last|no) price|cost( usd)?)$"
)
_FACTS = re.compile(
    r"\b(outcome|result|resolution|resolved|actual|truth|label|won|winner|happened|occurred|correct|playoff|neutral"
    r"|flag)\d*\b|^(is|has|was|did) |^(y|(home |away )?win|active|closed|settled)$"
)


def long_sheet(store: Store, grid: Grid, matcher: Matcher, options: ImportOptions) -> Sheet:
    """The sheet with the columns `forecaster` and `probability` in place of one column per forecaster."""
    shared = {name: place for name, place in matcher.match(grid.headers).items() if name in _QUESTION_COLUMNS}
    others = {place: name for place, name in enumerate(grid.headers) if name and place not in shared.values()}
    numeric = [place for place, name in others.items() if not describes_a_question(name)]
    numeric = [place for place in numeric if pc.any(pc.match_substring_regex(grid.columns[place], _NUMBER)).as_py()]
    wide = Sheet(grid, shared | {str(place): place for place in numeric}, options)
    reasons = _not_forecasters(store, wide, [str(place) for place in numeric])
    theirs = {str(place): others[place] for place in numeric if str(place) not in reasons}
    notes = [f"Not a forecaster: `{wide.headers[key]}` {reason}." for key, reason in reasons.items()]
    if not theirs:
        raise ForecastError(" ".join(["--wide needs a column for each forecaster, and it has none.", *notes]))
    if len({name.lower() for name in theirs.values()}) < len(theirs):
        raise ForecastError("two of its forecasters' columns have the same name.")
    if notes:
        notes.append('To import such a column all the same, give --map "probability=COLUMN" --forecaster NAME.')
    if ignored := [name for place, name in others.items() if place not in numeric]:
        notes.append(f"Ignored {quoted_names(ignored)}.")
    notes.insert(0, f"Read {quoted_names(list(theirs.values()), 30)} as forecasters.")

    columns = {name: [wide.cells[name]] * len(theirs) for name in shared}
    names = (pa.scalar(" ".join(name.split()), pa.large_string()) for name in theirs.values())
    columns["forecaster"] = [pa.repeat(name, len(wide)) for name in names]
    columns["probability"] = [
        pc.replace_substring_regex(wide.cells[key], r"(\d)$", r"\1%") if _in_percent(wide, key) else wide.cells[key]
        for key in theirs
    ]
    misshapen = np.flatnonzero(np.tile(wide.invalid, len(theirs)))
    long = replace(
        grid,
        headers=[wide.headers.get(name, name) for name in columns],
        columns=[pa.chunked_array(parts) for parts in columns.values()],
        numbers=pa.chunked_array([wide.numbers] * len(theirs)),
        notes=grid.notes + notes,
        misshapen={int(place): grid.misshapen[wide.grid_places[place % len(wide)]] for place in misshapen},
    )
    return Sheet(long, {name: place for place, name in enumerate(columns)}, options)


def _in_percent(wide: Sheet, key: str) -> bool:
    """Whether the column's own header says that its numbers are percentages, and they bear that out."""
    texts = wide.cells[key].unique().drop_null().to_pylist
    return values.names_percent(wide.headers[key]) and any(map(values.is_above_one, texts()))


def _not_forecasters(store: Store, wide: Sheet, keys: list[str]) -> dict[str, str]:
    """The columns of numbers that hold something else, each with the reason for thinking so."""
    reasons, out_of_range = {}, []
    has_outcomes = any(describes_a_question(header, "outcome") for header in wide.grid.headers)
    for key in keys:
        words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", wide.headers[key]).lower()))
        if _OTHER_NUMBERS.search(words):
            reasons[key] = "is named like another sort of number"
        elif "quantile" not in wide:
            numbers = _numbers(wide, key)
            given = numbers[~np.isnan(numbers)]
            if len(given) and np.isin(given, (0, 0.5, 1)).all() and (given != 0.5).any():
                if _FACTS.search(words) or _repeats_the_outcomes(store, wide, numbers, has_outcomes):
                    reasons[key] = "holds only 0 and 1, and seems to be an outcome or another fact"
            elif len(given) and ((given < 0) | (given > 1)).mean() > 0.5:
                out_of_range.append(key)
    # With no other forecaster these are more likely percentages, which the error for them will say.
    if len(reasons) + len(out_of_range) == len(keys):
        out_of_range = [key for key in out_of_range if np.nanmedian(_numbers(wide, key)) > 100]
    return reasons | dict.fromkeys(out_of_range, "holds numbers that are not probabilities")


def _numbers(wide: Sheet, key: str) -> np.ndarray:
    """Each cell on the scale of a probability, or NaN."""
    coded = wide.cells[key].dictionary_encode()
    percent = wide.options.percent or _in_percent(wide, key)
    found = np.full(len(coded.dictionary) + 1, np.nan)
    for index, text in enumerate(coded.dictionary.to_pylist()):
        with suppress(ValueError):
            # An outcome is 0 or 1 in a sheet of percentages too.
            found[index] = values.share(text, percent and text not in ("0", "1"))
    return found[coded.indices.fill_null(-1).to_numpy()]


def _repeats_the_outcomes(store: Store, wide: Sheet, numbers: np.ndarray, has_outcomes: bool) -> bool:
    """Whether a column of 0 and 1 is the stored outcomes or their opposite, or cannot be told from them."""
    settled = store.query(
        """
        SELECT number, (status = 'yes')::INT AS outcome
        FROM (SELECT number, id FROM rows UNION ALL SELECT number, qualified FROM rows)
        JOIN resolution_states ON market_id = id WHERE status IN ('yes', 'no') AND number IN (0, 1)
        """,
        rows=pa.table({"number": numbers, "id": wide.cells["id"], "qualified": wide.qualified(wide.cells["id"])}),
    )
    given, outcomes = (column.to_numpy() for column in settled.columns)
    # Beside the sheet's own outcomes, it is a forecaster who always says no, even if it was always right.
    if has_outcomes and len(set(given)) < 2:
        return False
    return bool((given == outcomes).all() or (given != outcomes).all())
