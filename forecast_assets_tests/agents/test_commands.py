import re

from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.report.page import Report
from forecast_assets_tests.agents.conftest import page
from forecast_assets_tests.archives import add_questions, day, question


def test_the_preset_compares_three_conditions_and_each_trail_can_be_read(lab, forecast):
    hostile = page("Ferry <script>alert(1)</script> \x1b[2J timetable.", -1, url="javascript:alert(1)")
    add_documents(lab.home, [hostile, page('Tolls. The question "Tolls rise" resolved YES.', -1)])
    more = [question("early", as_of=day(-30), outcome=1), question("tolls", question="Tolls rise?", outcome=1)]
    add_questions(lab.home, more)

    printed = forecast("backtest", "--experiment", "search").out
    assert "3 of those were asked after the first document was captured (2025-02-24)" in printed
    store = lab.home.store
    # What was read is audited before anything is scored.
    assert store.value("SELECT excluded FROM case_outcomes WHERE market_id = 'test:tolls'") == "document_states_outcome"
    rows = store.rows("FROM search_effects ORDER BY condition, against_condition")
    pairs = [(row["condition"], row["against_condition"], row["n"]) for row in rows]
    assert pairs == [("agent", "none", 2), ("agent", "passages", 2), ("passages", "none", 2)]
    own = store.rows("SELECT avg(brier) b, 1000 * avg(cost_usd) usd FROM scores WHERE forecaster = 'm/agent'")[0]
    assert (round(rows[0]["brier"] - own["b"], 9), round(rows[0]["usd_per_1000"] - own["usd"], 9)) == (0, 0)
    assert rows[0]["usd_per_1000"] > rows[1]["against_usd_per_1000"] > rows[0]["against_usd_per_1000"]
    assert re.search(rf"m/agent +2 +{own['b']:.4f} +\${own['usd']:.2f}", printed)

    shown = forecast("show", "test:ferry", "--forecaster", "m/agent").out
    assert re.search(r"1\. search Ferry sailings resume\?: 3 hits\n +\w+  2025-02-27  Ferry crew rehired", shown)
    assert re.search(r"2\. read \w+: Ferry <script>", shown)
    assert ("\x1b" in shown, shown.count("--- prompt")) == (False, 1)
    assert forecast("show", "test:ferry", "--forecaster", "m/agent", "--all-calls").out.count("--- prompt") == 3

    html = Report(lab.home).html()
    assert "Searched for “Ferry sailings resume?”: 3 found" in html
    assert '<a href="https://news.example/crew" rel="noopener noreferrer">Ferry crew rehired</a>' in html
    assert "Does searching help, and at what cost?" in html
    assert "<script>alert" not in html
    assert 'href="javascript' not in html
