import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.report.blocks import Heading, MacroBlock, Notes, Plots, TableBlock
from forecast_assets.report.papers.layouts import PAPERS
from forecast_assets.report.papers.sections import as_gains, with_gain
from forecast_assets.store.tables.papers import BY_PAPER
from forecast_assets.utils.safe_text import web_address


def blocks(crowded, anchor, kind):
    (section,) = (section for section in crowded.report.sections if section.anchor == anchor)
    return [block for block in section.blocks if isinstance(block, kind)]


def rows_of(table):
    return {row[table.naming_column]: dict(zip(table.headers, row, strict=True)) for row in table.rows}


def value(cell):
    return float(re.sub("[▲▼△▽$,]", "", cell).replace("−", "-"))


def test_the_verdicts_come_first_and_are_qualified(crowded):
    html = crowded.path.read_text(encoding="utf-8")
    assert re.findall(r'<section id="(\w+)"', html) == [
        *("verdicts", "leaderboard", "pairs", "reliability", "slices", "trend", "cost"),
        *("experiments", "snapshots", "conversation", "reflection", "funnel", "errors"),
    ]
    assert crowded.report.headline.startswith("oracle/yes-no forecasts best of these ")
    opening = html.partition('<section id="verdicts"')[2].partition("</section>")[0]
    for caveat in ("weighed equally", "cannot be checked for leaks", "Not cleared of leaks: 100% of the context"):
        assert caveat in opening
    assert html.count("cannot be checked for leaks") == html.count("Prices were on average") == 1
    assert "SYNTHETIC" not in html and "ForecastBench" not in html


def test_a_lead_has_the_same_sign_in_the_matrix_and_the_leaderboard(crowded):
    matrix = blocks(crowded, "pairs", MacroBlock)[0].data
    board = rows_of(blocks(crowded, "leaderboard", TableBlock)[0])
    market, oracle = ([row["name"] for row in matrix].index(name) for name in ("market", "oracle/yes-no"))
    for row in matrix[:market] + matrix[market + 1 :]:
        skill = crowded.report.results.by_name[row["name"]]["skill"]
        assert value(row["cells"][market]["text"]) == pytest.approx(skill, abs=5e-4)
        assert value(board[row["name"]]["Skill"]) == pytest.approx(skill, abs=5e-5)
        low, high = map(value, board[row["name"]]["95% interval"].split(" to "))
        assert low < skill < high
    assert (matrix[oracle]["cells"][market]["text"][0], matrix[market]["cells"][oracle]["text"][0]) == ("▲", "▼")


def test_the_unranked_are_marked_and_the_time_blind_kept_off_the_leaderboard(crowded):
    alt = blocks(crowded, "leaderboard", Plots)[0].plots[0].alt
    assert re.search(r"flaky/yes-no[^;]*not ranked", alt)
    assert re.search(r"1\. oracle/yes-no[^;]*better than the market", alt)
    assert re.search(r"coin[^;]*worse", alt)
    assert "reflection" not in alt


def test_a_crowd_gets_few_panels_and_says_how_many_it_tabulates(crowded):
    titles = [plot.title for plot in blocks(crowded, "reliability", Plots)[0].plots]
    assert (len(titles), titles[0], "market" in titles) == (9, "oracle/yes-no", True)
    assert len(rows_of(blocks(crowded, "reliability", TableBlock)[0])) == 20 < len(crowded.report.results.scored)
    assert "plot 9 and tabulate 20" in blocks(crowded, "reliability", Notes)[0].items[0]


def test_cost_is_per_forecast(crowded):
    costs = rows_of(blocks(crowded, "cost", TableBlock)[0])
    assert (costs["A · oracle/yes-no"]["Per 1,000 forecasts"], costs["A · oracle/yes-no"]["In all"]) == (
        "$50.00",
        "$10.00",
    )
    assert not any("market" in name for name in costs)


def test_the_funnel_adds_up(crowded):
    assert "200 of the 202 are eligible" in blocks(crowded, "funnel", str)[0]
    rows = rows_of(blocks(crowded, "funnel", TableBlock)[0])
    assert rows["flaky/yes-no"]["Failed"] == "50"
    for row in rows.values():
        eligible, *ends = map(value, list(row.values())[1:])
        assert eligible == sum(ends) == 200


def test_an_error_shows_only_the_evidence_that_its_forecaster_was_given(crowded):
    cards = blocks(crowded, "errors", MacroBlock)[0].data
    assert (cards[0]["forecaster"], cards[0]["url"]) == ("small/one", None)
    assert [snapshot["text"] for snapshot in cards[0]["evidence"]] == ["Evidence <u>shown</u>"]
    misses = [abs(card["probability"] - card["outcome"]) for card in cards]
    assert misses == sorted(misses, reverse=True)
    assert len({card["event_id"] for card in cards}) == len(cards) == 10
    assert not any("reflection" in card["forecaster"] for card in cards)


def test_every_analysis_is_shown_with_its_figure(crowded):
    for paper in PAPERS:
        declared = {table.name for table in BY_PAPER[paper.name]} - {"staleness_points"}
        assert {analysis.view for analysis in paper.analyses} == declared
        if paper.name == "search":
            continue  # Nobody here searches. The agents' tests read that section.
        assert [heading.text for heading in blocks(crowded, paper.name, Heading)] == [a.title for a in paper.analyses]
        drawn = [bool(block.plots) for block in blocks(crowded, paper.name, Plots)]
        assert drawn == [bool(analysis.plots) for analysis in paper.analyses]
        assert all(table.rows for table in blocks(crowded, paper.name, TableBlock))


def test_time_blind_results_and_missing_ones_say_so(crowded):
    assert {heading.label for heading in blocks(crowded, "reflection", Heading)} == {"TIME-BLIND"}
    assert [heading.label for heading in blocks(crowded, "conversation", Heading)][:3] == ["partly TIME-BLIND"] * 2 + [
        ""
    ]
    assert {heading.label for heading in blocks(crowded, "snapshots", Heading)} == {""}
    notes = [item for block in blocks(crowded, "conversation", Notes) for item in block.items]
    assert any(note.startswith("No result for small/conversation[agents=5]: ") for note in notes)


def test_a_fall_in_brier_is_a_positive_gain():
    rows = as_gains("context_ensemble", [{"difference": -0.02, "low": -0.03, "high": 0.01}])
    assert [rows[0][name] for name in ("gain", "low", "high")] == [0.02, -0.01, 0.03]
    assert with_gain("context_ensemble", ["n", "difference", "low"], rows) == ["n", "gain", "low"]


def test_what_is_no_change_in_brier_keeps_its_sign():
    terms = [{"term": term, "estimate": 0.2, "low": 0.1, "high": 0.3} for term in ("intercept", "no_context")]
    rows = as_gains("snapshot_model", terms)
    assert [(row["gain"], row["estimate"], row["low"]) for row in rows] == [(None, 0.2, 0.1), (-0.2, None, -0.3)]
    assert with_gain("snapshot_model", ["estimate"], rows) == ["gain", "estimate"]
    assert as_gains("prompt_versions", [{"measure": "probability", "estimate": 0.1}])[0]["estimate"] == 0.1
    assert with_gain("prompt_length", ["estimate"], as_gains("prompt_length", terms)) == ["estimate"]


@given(
    st.sampled_from(["", "http://", "HTTPS://", " http://", "javascript:", "java\nscript://", "//"]),
    st.text("ab.:/@[]?# \n\\"),
)
def test_only_web_addresses_become_links(start, rest):
    link = web_address(start + rest)
    assert link is None or re.match(r"https?://[^/?#@]+([/?#]|\Z)", link, re.IGNORECASE)
