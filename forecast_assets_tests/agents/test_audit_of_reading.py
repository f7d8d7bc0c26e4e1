import re

from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.leaks.coverage import unjudged_share
from forecast_assets.leaks.run import audit
from forecast_assets.sandbox.judge import judged, verdict
from forecast_assets_tests.agents.conftest import page
from forecast_assets_tests.archives import add_questions, day, question

LEAK = 'The question "Ferry sailings resume" resolved YES.'
EXCLUDED = "SELECT list(market_id || ' ' || excluded) FROM case_outcomes WHERE excluded IS NOT NULL"


def test_a_leak_that_an_agent_read_excludes_the_case_for_all_until_its_import_is_undone(lab):
    store = lab.home.store
    with store.transaction("documents", "test") as transaction:
        add_documents(lab.home, [page(f"Harbour news. {LEAK}", -1)], transaction)
    lab.run("agent")
    # The next round of the same series asks something else.
    add_questions(lab.home, [question("later", event="ferry", as_of=day(7), outcome=0)])

    assert audit(lab.home).passages_screened == store.value("SELECT count(DISTINCT passage_id) FROM passages_read") > 3
    assert store.value(EXCLUDED) == ["test:ferry document_states_outcome"]
    assert store.rows("SELECT since, evidence FROM leaks") == [{"since": day(0).replace(tzinfo=None), "evidence": LEAK}]
    assert audit(lab.home).passages_screened == 0

    store.withdraw(transaction.id)
    audit(lab.home)
    assert store.value(EXCLUDED) is None


def test_the_judge_reads_what_agents_read_and_the_rest_counts_as_unjudged(lab):
    lab.run("agent")
    audit(lab.home)
    assert (unjudged_share(lab.home), unjudged_share(lab.home, ["m/direct"])) == (1, None)

    def read(text):
        return "No idea." if "hull" in text else verdict(odds="Sailings may resume in spring." * ("spring" in text))

    lab.configure(f'[audit]\njudge = "j"\n[models.j]\nbase_url = "{lab.api.base_url}"')
    lab.api.answer = lambda body: judged(body, read)
    done = audit(lab.home)
    assert (done.judged, done.unjudged, unjudged_share(lab.home)) == (2, 1, 1 / 3)
    assert lab.home.store.value("SELECT list(market_id) FROM scores WHERE quotes_odds") == ["test:ferry"]


def test_whatever_rests_on_a_document_with_no_proven_capture_time_is_marked(lab, forecast):
    add_documents(lab.home, [page("Ferry sailings to resume. The operator has set a date.", -1, proven=False)])
    lab.configure('[strategies.panel]\nkind = "ensemble"\nmembers = ["agent", "direct"]')
    lab.run("panel")
    warned = re.search(r"by publication date alone: (\S+) and (\S+)\.", " ".join(forecast("evaluate").out.split()))
    assert set(warned.groups()) == {"m/agent", "m/panel"}
    marked = lab.home.store.rows("SELECT forecaster FROM leaderboard WHERE unproven_documents ORDER BY 1")
    assert [row["forecaster"] for row in marked] == ["m/agent", "m/panel"]
    assert "m/agent rests on documents with no proven" in forecast("compare", "m/agent", "m/direct").out
    assert "UNPROVEN" in forecast("show", "test:ferry", "--forecaster", "m/agent").out
