"""Search over questions, reasoning and replies. The words reach DuckDB as parameters, with every sign escaped."""

import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from forecast_assets.cases.choosing import matching_cases
from forecast_assets.cases.split import TEST
from forecast_assets.explorer.controls import ExplorerPage, Input, Part
from forecast_assets.explorer.transcript import call_link
from forecast_assets.explorer.visit import BadAddress, Visit
from forecast_assets.forecasters.names import shown_name
from forecast_assets.report.blocks import Block, Heading, Headline, Links, Quotation, case_link, forecaster_link
from forecast_assets.report.case_text import cut_short
from forecast_assets.store.schema import Row
from forecast_assets.store.sql import latest_per
from forecast_assets.store.store import Store
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets.utils.redaction import redacted

_PER_PAGE = 20
_MOST_TERMS = 10
# The characters shown on each side of a match.
_CONTEXT = 110
_PLACES = {
    "": "Questions, reasoning and replies",
    "questions": "Questions",
    "reasoning": "Reasoning",
    "replies": "Replies",
    "prompts": "Prompts",
}
_USUAL = ["questions", "reasoning", "replies"]
_SPACE = "[\\s\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]+"
_QUESTION = "coalesce(question, event_title)"
_REPLY = "concat_ws(chr(10), reasoning, reply)"
_HELP = 'It finds the texts that hold all your words, in upper or lower case. Put a phrase in "double quotes".'

# Each gives case_id, forecaster, version and `call`: the place among the forecast's calls, or 0 for its reasoning.
_QUESTIONS = """
    SELECT arg_max(case_id, as_of) AS case_id, NULL::TEXT AS forecaster, NULL::TEXT AS version, NULL::BIGINT AS call
    FROM chosen LEFT JOIN (
        SELECT market_id, known_at AS worded_at, question FROM market_wordings
    ) USING (market_id, worded_at)
    WHERE {matches} GROUP BY market_id
"""
_REASONING = "SELECT case_id, forecaster, version, 0 AS call FROM forecast_versions WHERE {matches}"
# Through the forecasts, since a call that several cases or forecasters share names only the first.
_CALLS = """
    SELECT case_id, forecaster, version, call FROM (
        SELECT case_id, forecaster, version, unnest(call_ids) AS call_id, generate_subscripts(call_ids, 1) AS call
        FROM forecast_versions
    ) SEMI JOIN (SELECT call_id FROM calls WHERE {matches}) USING (call_id)
"""
# One hit for each forecast, since its reasoning is mostly a part of its reply.
_ANSWERS = """
    SELECT case_id, forecaster, version, min(call) AS call
    FROM ({found}) SEMI JOIN searched USING (forecaster, version) GROUP BY ALL
"""
_HITS = """
    WITH chosen AS MATERIALIZED (
        SELECT case_id, market_id, worded_at, as_of, event_title FROM built_cases
        ANTI JOIN withheld USING (case_id) {matching}
        WHERE $type IN ('', if(question_type = 'date', 'numeric', question_type))
    )
    SELECT found.*, as_of FROM ({found}) found JOIN chosen USING (case_id)
"""
_ORDER = "FROM hits ORDER BY forecaster IS NOT NULL, as_of DESC, case_id, forecaster LIMIT ? OFFSET ?"
# From the history, since `forecast_versions` would look for superseded rows among all the other forecasts too.
_DETAILS = f"""
    SELECT shown.*, coalesce(question, event_title) AS question, f.reasoning, f.call_ids[call] AS call_id
    FROM shown JOIN built_cases c USING (case_id)
    LEFT JOIN market_wordings w ON w.market_id = c.market_id AND w.known_at = c.worded_at
    LEFT JOIN (
        SELECT case_id, forecaster, version, reasoning, call_ids
        FROM forecasts_history SEMI JOIN shown USING (case_id, forecaster, version)
        WHERE NOT withdrawn {latest_per(FORECASTS.key)}
    ) f USING (case_id, forecaster, version)
    ORDER BY forecaster IS NOT NULL, shown.as_of DESC, case_id, forecaster
"""
_CALL_TEXTS = "SELECT call_id, {text} AS text FROM calls WHERE call_id IN (SELECT unnest(?::VARCHAR[]))"


def search_page(visit: Visit) -> ExplorerPage:
    store, typed, name, place = visit.home.store, visit.text("q"), visit.text("forecaster"), visit.choice("in", _PLACES)
    named = visit.versions(name) if name else []
    shown = store.remembered("SELECT forecaster, version, true AS current FROM shown_forecasters ORDER BY ALL")
    versions, everyone = named or shown.to_pylist(), shown["forecaster"].to_pylist()
    form = visit.filter_form(
        Input("q", "Words to find", typed, kind="search"),
        Input("in", "In", place, _PLACES),
        Input("forecaster", "Forecaster", name, {"": "All"} | {one: one for one in (*everyone, name) if one}),
        button="Search",
    )
    if not (patterns := patterns_of(typed)):
        return ExplorerPage("Search", [form, _HELP])
    if visit.split == TEST:
        visit.require_open_test(named)
    hits = _hits(visit, patterns, place, versions)
    pager = visit.paged(hits.num_rows, _PER_PAGE)
    count = f"{hits.num_rows:,} {'match' if hits.num_rows == 1 else 'matches'}" if hits.num_rows else "No match"
    parts: list[Part] = [form, Headline(f"{count} for: {cut_short(typed)}"), *visit.withheld_notice()]
    if not hits.num_rows:
        return ExplorerPage("Search", [*parts, _HELP])
    names = {row["forecaster"]: shown_name(row) for row in versions}
    for hit in _with_texts(store, store.query(_ORDER, [pager.limit, pager.offset], hits=hits), place):
        parts += _hit(hit, names.get(hit["forecaster"]), patterns, place)
    return ExplorerPage("Search", [*parts, pager])


def patterns_of(typed: str) -> list[str]:
    """One for each word or quoted phrase, in the syntax that Python and DuckDB share. A phrase may span lines."""
    terms = ((phrase or word).split() for phrase, word in re.findall(r'["“]([^"“”]+)["”]|(\S+)', typed))
    patterns = list(dict.fromkeys(_SPACE.join(map(re.escape, words)) for words in terms if words))
    if len(patterns) > _MOST_TERMS:
        raise BadAddress(f'A search takes at most {_MOST_TERMS} words. Put a longer phrase in "double quotes".')
    return patterns


def _hits(visit: Visit, patterns: Sequence[str], place: str, versions: Sequence[Row]) -> pa.Table:
    """In no order, and without their texts, which for a common word would not fit in memory."""

    def holding(sql: str, text: str) -> str:
        return sql.format(matches=" AND ".join(f"regexp_matches({text}, $p{n}, 'i')" for n in range(len(patterns))))

    in_answers = {
        "reasoning": holding(_REASONING, "reasoning"),
        "replies": holding(_CALLS, _REPLY),
        "prompts": holding(_CALLS, "prompt"),
    }
    places = [place] if place else ["reasoning", "replies"] if visit.text("forecaster") else _USUAL
    found = [holding(_QUESTIONS, _QUESTION)] if "questions" in places else []
    if answers := [in_answers[one] for one in places if one in in_answers]:
        found.append(_ANSWERS.format(found=" UNION ALL ".join(answers)))
    matching = matching_cases(visit.home.store, visit.conditions, visit.split)
    searched = {key: pa.array((row[key] for row in versions), pa.string()) for key in ("forecaster", "version")}
    inputs = {"withheld": visit.withheld, "searched": pa.table(searched)}
    inputs |= {} if matching is None else {"matching": matching}
    sql = _HITS.format(
        found=" UNION ALL ".join(found), matching="" if matching is None else "SEMI JOIN matching USING (case_id)"
    )
    parameters = {"type": visit.question_type} | {f"p{n}": pattern for n, pattern in enumerate(patterns)}
    return visit.home.store.query(sql, parameters, **inputs)


def _with_texts(store: Store, shown: pa.Table, place: str) -> list[Row]:
    hits = store.rows(_DETAILS, shown=shown)
    call_ids = [hit["call_id"] for hit in hits if hit["call_id"]]
    sql = _CALL_TEXTS.format(text="prompt" if place == "prompts" else _REPLY)
    texts = {row["call_id"]: row["text"] for row in store.rows(sql, [call_ids])} if call_ids else {}
    return [hit | {"text": texts.get(hit["call_id"]) or hit["reasoning"] or hit["question"]} for hit in hits]


def _hit(hit: Row, name: str | None, patterns: Sequence[str], place: str) -> Iterator[Block]:
    question, asked = cut_short(redacted(hit["question"]), 200), f"asked {hit['as_of']:%Y-%m-%d}"
    if name is None:
        yield from (Heading(case_link(question, hit["case_id"]), nested=True), Links([f"A question, last {asked}"]))
        if all(re.search(pattern, question, re.IGNORECASE) for pattern in patterns):
            return
    else:
        link = call_link(question, hit["case_id"], name, hit["call"]) if hit["call"] else None
        part = f"{'prompt' if place == 'prompts' else 'reply'} {hit['call']:,}" if link else "the reasoning"
        yield Heading(link or case_link(question, hit["case_id"], name), nested=True)
        yield Links([f"In {part} of", forecaster_link(name), asked])
    yield in_context(hit["text"], patterns)


def in_context(text: str, patterns: Sequence[str]) -> Quotation:
    """The text around the first match of each pattern, on one line, with every match in it marked."""
    # Before it is cut and marked, since a key in pieces would not be recognised.
    line = " ".join(redacted(text).split())
    firsts = sorted(found.span() for pattern in patterns if (found := re.search(pattern, line, re.IGNORECASE)))
    windows = _merged(_around(line, *span) for span in firsts or [(0, _CONTEXT)])
    excerpt = " … ".join(line[start:end] for start, end in windows)
    excerpt = ("… " if windows[0][0] else "") + excerpt + (" …" if windows[-1][1] < len(line) else "")
    spans = (found.span() for pattern in patterns for found in re.finditer(pattern, excerpt, re.IGNORECASE))
    return Quotation(excerpt, _merged(sorted(spans)))


def _around(line: str, start: int, end: int) -> tuple[int, int]:
    """The span with its context, which ends between words if there is a space to end at."""
    first, last = max(0, start - _CONTEXT), end + _CONTEXT
    if first:
        first = line.find(" ", first - 1, start) + 1 or first
    if last < len(line) and (space := line.rfind(" ", end, last + 1)) >= 0:
        last = space
    return first, last


def _merged(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in spans:
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
