"""Earlier wording from today's, and deadlines from titles."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.markets.deadlines import stated_deadline
from forecast_assets.markets.wording import plain_title, text_at

AS_OF = datetime(2026, 3, 9, tzinfo=UTC)
OPENED = datetime(2026, 1, 20, tzinfo=UTC)
RULES = "Resolves YES if the ferry sails.\n\nNote: the harbour's log decides. Resolving NO if it is silent."
HEADINGS = [
    "Update {0:%Y-%m-%d} (PST) (AI summary of creator comment):",
    "EDIT {0:%B} {0.day}, {0.year}:",
    "MOD EDIT ({0:%b} {0.day}, {0.year} - @mod)\n\n",
    "[Edit {0.day} {0:%b %y}]:",
    "(update, {0:%Y-%m-%d})",
    "{0:%Y-%m-%d} Update:",
    "**Clarification: {0:%Y-%m-%d}:**",
    "Note ({0:%B} {0.day}, {0.year}):",
    "Additional context ({0:%B} {0.day}, {0.year}):",
]


@given(st.lists(st.tuples(st.sampled_from(HEADINGS), st.integers(-50, 50)), max_size=4))
def test_an_addition_stays_only_once_its_day_has_ended_in_los_angeles(additions):
    texts = {}
    for heading, days in sorted(additions, key=lambda addition: addition[1]):
        day = AS_OF + timedelta(days=days)
        texts[f"\n\n{heading.format(day)} It was decided.\n\nSo it is."] = days
    earlier = [text for text, days in texts.items() if days <= -2]
    assert text_at(RULES + "".join(texts), AS_OF) == RULES + "".join(earlier)


@pytest.mark.parametrize(
    "addition",
    [
        "\n\nEDIT: it sailed.\n\nSo YES.",
        " Update: it sailed.",
        "\n\nUpdate from the creator: it sailed.",
        "\n\nUpdate: March 1, 2026 has passed, and it sailed.",
        "\n\nUpdate Jan 5: it sailed.",
        "\n\nEdit Jan 5, 10:33: it sailed.",
        "\n\nEdit 3/11/2026: it sailed.",
        "\n\nEdit 11/2/2026: it sailed.",
        "\n\nUpdate 2026-13-45 (PST): it sailed.",
        "\n\nAdditional context\n\nIt sailed.",
        "\n\nResolved YES, since it sailed.",
        "\n\nPossible clarification from creator (AI generated): it sailed.",
        "Update 2026-03-08 (PST) (AI summary of creator comment): it sailed.",
    ],
)
def test_an_addition_whose_date_proves_nothing_is_cut(addition):
    assert text_at(RULES + addition, AS_OF) == RULES


@pytest.mark.parametrize(
    ("today", "then"),
    [
        (f"UPDATE: it sailed.\n\n{RULES}", RULES),
        (f"Additional context:\n\nIt sailed.\n\n{RULES}", RULES),
        (f"(Update: the ferry has now sailed)\n\n{RULES}", RULES),
        ("It must sail (edit: it did (twice)) by day.", "It must sail by day."),
        ("1. Sail?\nUPDATE: it did.\n\nTwice.\n2. Dock?", "1. Sail?\n2. Dock?"),
        ("Update 2026-04-01 (PST) (AI summary of creator comment): it sailed.\n\nSo YES.", ""),
    ],
)
def test_the_rules_around_an_addition_stay(today, then):
    assert text_at(today, AS_OF) == then


def test_a_long_run_of_brackets_is_read_in_one_pass():
    assert text_at("(" * 100_000, AS_OF) == "(" * 100_000


def test_the_day_came_before_the_month_for_a_while():
    text = f"{RULES}\n\nUpdate 2024-09-12 (PST): it sailed."
    assert text_at(text, datetime(2024, 12, 9, tzinfo=UTC)) == RULES
    assert text_at(text, datetime(2024, 12, 16, tzinfo=UTC)) == text


@pytest.mark.parametrize(
    "tagged",
    [
        "[RESOLVED YES] {}",
        "{} (resolved N/A)",
        "RESOLVED: {}",
        "{} RESOLVED NO",
        "✅ {}",
        "{} [NO]",
        "{} (edit: in June 2026)",
    ],
)
def test_a_tag_changes_neither_the_title_nor_its_deadline(tagged):
    title = "Will the ferry sail by March 31?"
    assert plain_title(tagged.format(title)) == title
    assert stated_deadline(tagged.format(title), OPENED) == datetime(2026, 3, 31, 23, 59, 59, tzinfo=UTC)


@pytest.mark.parametrize(
    "title", ["Goals — Over (YES) or Under (NO)", "Will P vs NP be resolved?", "Ferry by 2030? [resolves N/A in 2027]"]
)
def test_a_title_that_only_looks_tagged_stays(title):
    assert plain_title(title) == title


@pytest.mark.parametrize(
    ("words", "day"),
    [
        ("by March 5, 2026", "2026-03-05"),
        ("before March 5th", "2026-03-04"),
        ("on or before the 5th of march", "2026-03-05"),
        ("by December 31", "2026-12-31"),
        ("in May", "2026-05-31"),
        ("by the end of Q3 2026", "2026-09-30"),
        ("before 2027", "2026-12-31"),
        ("before EOY2027", "2027-12-31"),
        ("by end of Feb '27", "2027-02-28"),
        ("this year", "2026-12-31"),
        ("by EOY", "2026-12-31"),
        ("more in 2026 than in 2024", "2026-12-31"),
        ("by 2030", None),
        ("by March", None),
        ("in November", None),
        ("by January 10", None),
        ("by 3/4/2026", None),
        ("by February 30, 2026", None),
        ("before the 2026 midterms", None),
        ("before 2027 elections", None),
        ("in 2026 or 2027", None),
        ("in 2026 or later", None),
        ("in 2026/27", None),
        ("in June 2026 and in July 2026", None),
        ("as it may", None),
    ],
)
def test_a_deadline_is_read_only_where_it_is_plain(words, day):
    deadline = stated_deadline(f"[ACX 2029] Will the ferry sail {words}?", OPENED)
    assert (deadline and str(deadline.date())) == day


WORDS = [
    "by",
    "before",
    "in",
    "end",
    "of",
    "May",
    "31",
    "0",
    "2026",
    "9999",
    "Q4",
    "EOY",
    "Update",
    "EDIT",
    ":",
    "(",
    ")",
    "[",
    "]",
    "\n",
    "2026-02-30",
    "0000-00-00",
    "1/1/1",
    ".",
    "2.",
]


@given(
    st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join),
    st.datetimes(datetime(1974, 1, 1), timezones=st.just(UTC)),
)
def test_no_text_breaks_the_readers(text, opened_at):
    deadline = stated_deadline(text, opened_at)
    assert deadline is None or deadline.date() >= opened_at.date()
    assert len(text_at(text, AS_OF)) <= len(text)


def test_what_is_recovered_of_real_edits(shared):
    """Each wording of a market against each later one that differs. A round's wording is read ten days before it."""
    markets = json.loads((shared / "data/forecastbench_edits/edits.json").read_text())
    results = {}
    for market in markets:
        for then, later in combinations(market["versions"], 2):
            if then["background"] != later["background"]:
                as_of = datetime.fromisoformat(then["round"]).replace(tzinfo=UTC) - timedelta(days=10)
                cut, truth = text_at(later["background"], as_of), then["background"]
                shorter = set(cut.splitlines()) <= set(truth.splitlines())
                grade = "exact" if cut == truth else "only shorter" if shorter else "still edited"
                results.setdefault((market["source"], market["id"]), []).append(grade)
    # The grades sort from best to worst.
    assert Counter((source, max(grades)) for (source, _), grades in results.items()) == {
        ("manifold", "exact"): 7,
        ("manifold", "only shorter"): 2,
        ("manifold", "still edited"): 4,
        ("polymarket", "still edited"): 6,
    }


def test_deadlines_of_real_titles_are_near_the_closes_that_their_authors_set(shared):
    questions = {
        question["id"]: question
        for file in sorted((shared / "data/forecastbench/datasets/question_sets").glob("*-llm.json"))
        for question in json.loads(file.read_bytes())["questions"]
        if question["source"] == "manifold"
    }
    gaps = []
    for question in questions.values():
        opened, close = (datetime.fromisoformat(question[f"market_info_{end}_datetime"]) for end in ("open", "close"))
        if deadline := stated_deadline(question["question"], opened):
            gaps.append((deadline - close) / timedelta(days=1))
    assert len(gaps) > len(questions) / 2
    assert sum(abs(gap) <= 2 for gap in gaps) > 0.8 * len(gaps)
    assert sum(gap > 2 for gap in gaps) < 0.06 * len(gaps)
