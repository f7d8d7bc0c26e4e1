"""A whole forecast in one cell: a probability for each option, quantiles with their values, or a CDF."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from forecast_assets.imports import choices, values
from forecast_assets.imports.columns import Matcher
from forecast_assets.imports.readers.grid import Grid, cleaned
from forecast_assets.questions.answers import InvalidAnswer
from forecast_assets.questions.case import Forecast, Market

WHOLE_COLUMNS = ("probabilities", "cdf", "quantiles")
# How a cell that holds a list or an object begins, unless that is empty.
OPENING = r"^[\[{]\s*[^\s\]}]"


def with_objects_whole(grid: Grid, matcher: Matcher) -> Grid:
    """The readers give each field of an object a column, such as `probabilities.Red`. This joins an answer's again."""
    parents = [header.partition(".")[0] if "." in header else "" for header in grid.headers]
    headers, columns, joined = list(grid.headers), list(grid.columns), set[int]()
    for parent in dict.fromkeys(filter(None, parents)):
        places = [place for place, name in enumerate(parents) if name == parent]
        chosen = matcher.chosen.values()
        is_answer = parent in chosen or any(matcher.places_named(name, [parent]) for name in WHOLE_COLUMNS)
        if not is_answer or any(headers[place] in chosen for place in places):
            continue
        keys = [headers[place].partition(".")[2] for place in places]
        rows = zip(*(cleaned(columns[place]).to_pylist() for place in places), strict=True)
        objects = ({key: cell for key, cell in zip(keys, row, strict=True) if cell} for row in rows)
        cells = [json.dumps(found, ensure_ascii=False) if found else None for found in objects]
        if parent in headers:
            # Other rows gave a list there.
            places.append(own := headers.index(parent))
            cells = [cell or given for cell, given in zip(cells, columns[own].to_pylist(), strict=True)]
        joined.update(places)
        headers.append(parent)
        columns.append(pa.chunked_array([cells], pa.large_string()))
    kept = [place for place in range(len(headers)) if place not in joined]
    return replace(grid, headers=[headers[place] for place in kept], columns=[columns[place] for place in kept])


def whole_answer(market: Market, column: str, text: str, options: str | None) -> Any:
    """The cell as `checked_answer` takes it. `options` is the row's own list of them, which gives a list's order."""
    found = _parsed(text)
    if market.question_type == "choice":
        if column in ("cdf", "quantiles"):
            raise InvalidAnswer(f"a choice question takes a probability for each option, and not `{column}`")
        if isinstance(found, dict) or not (own := _own_options(options)):
            return found
        if len(own) != len(found):
            raise InvalidAnswer(f"it lists {len(own)} options, and {len(found)} probabilities")
        return dict(zip(own, found, strict=True))
    if isinstance(found, dict) and column in ("quantiles", "probability"):
        return found
    if isinstance(found, list) and column in ("cdf", "probability"):
        with suppress(ValueError):
            return Forecast(cdf=tuple(values.share(str(point)) for point in found))
        raise InvalidAnswer("the CDF holds something that is not a number")
    raise InvalidAnswer(
        f'a {market.question_type} question takes a list as `cdf`, or as `quantiles` an object such as {{"0.1": 12, '
        '"0.9": 35}'
    )


def _parsed(text: str) -> list[Any] | dict[Any, Any]:
    """JSON, a Python literal, or an array as NumPy prints it."""
    if re.fullmatch(r"\[[-+\d.e\s]*\]", text):
        return text[1:-1].split()
    with suppress(ValueError, RecursionError):
        return _collection(json.loads(text, object_pairs_hook=_without_repeats))
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        node = ast.parse(text, mode="eval").body
        found = ast.literal_eval(node)
        if not isinstance(node, ast.Dict) or len(node.keys) == len(found):
            return _collection(found)
    raise InvalidAnswer(f"{text[:60]!r} is not a list, nor an object that gives each name once")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError
    return found


def _collection(found: Any) -> list[Any] | dict[Any, Any]:
    if not isinstance(found, list | dict):
        raise ValueError
    return found


def _own_options(text: str | None) -> tuple[str, ...] | None:
    try:
        return choices.options_in(text) if text else None
    except ValueError:
        raise InvalidAnswer("its `options` cannot be read, so the order of its probabilities is in doubt") from None
