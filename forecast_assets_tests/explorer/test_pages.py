import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin

import lxml.etree
import pytest

from forecast_assets import compare, costliest, evaluate
from forecast_assets.cases.split import changed_split
from forecast_assets.evaluation.evaluate import evaluate as store_results
from forecast_assets.explorer import leaderboard, reading, untested_scores
from forecast_assets.home import Home
from forecast_assets.report.mistakes import mistakes, prompts
from forecast_assets.report.results import Results
from forecast_assets.store.tables.results import LEADERBOARD
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question

PAIR = {"a": "m/careful", "b": "m/rash"}


def files(home):
    return sorted(path for path in home.path.rglob("*") if path.is_file())


def openings(home):
    return home.store.rows("SELECT forecaster, version, opened_by FROM test_openings ORDER BY ALL")


def event_numbers(page):
    return {int(link.split("test:q")[1].split("@")[0]) for link in page.links if "/case?" in link}


def plots(page):
    return [urljoin(str(page.reply.url), source) for source in page.tree.xpath("//img/@src")]


def test_the_leaderboard_sorts_and_pages_by_its_links(visitor, monkeypatch):
    page = visitor.read("/")
    assert page.all("//main/*[2][@class='headline']")[0].startswith("On market questions, m/careful")
    by_loss = page.follow("Brier")
    assert by_loss.column("Brier") == sorted(page.column("Brier"))
    assert by_loss.follow("Brier").column("Brier") == by_loss.column("Brier")[::-1]
    skills = [float(cell.replace("\N{MINUS SIGN}", "-")) for cell in page.follow("Skill").column("Skill")]
    assert skills == sorted(skills, reverse=True)
    assert page.follow("Cost").follow("Cost").column("Forecaster")[:2] == ["m/careful", "m/rash"]

    monkeypatch.setattr(leaderboard, "_ROWS", 3)
    first = visitor.read("/", sort="Brier")
    assert first.column("Brier") + first.follow("Next").column("Brier") == by_loss.column("Brier")


def test_a_filter_gives_what_evaluate_gives_and_says_that_it_is_a_slice(own_visitor):
    page = own_visitor.read("/", source="north", since="2025-03-11", until="2025-06-17")
    where = "source = 'north' AND as_of >= '2025-03-11' AND as_of < '2025-06-18'"
    wanted = evaluate(where=where, home=own_visitor.home)
    board = wanted.leaderboard.query("n > 0")
    shown = zip(page.column("Forecaster"), page.column("Cases"), page.column("Brier"), strict=True)
    assert set(shown) == {(row.forecaster, str(row.n), f"{row.brier:.4f}") for row in board.itertuples()}
    assert board.n.max() == 50
    assert page.all("//p[@class='headline']") == [wanted.headline[0]]
    assert "This is a slice" in page.text
    assert "source=north" in str(page.follow("m/rash").reply.url)


def test_a_slice_of_many_forecasters_has_its_scores_first_and_its_tests_on_request(visitor, monkeypatch):
    monkeypatch.setattr(untested_scores, "ALL_PAIRS_UP_TO", 3)
    quick = visitor.read("/", source="south")
    tested = quick.follow("Rank and test them")
    assert "scores only" in quick.text and "Rank" not in quick.all("//th") and tested.column("Rank")[0] == "1"
    for header in ("Forecaster", "Brier", "Skill", "Cases", "Events"):
        assert quick.column(header) == tested.column(header)


def test_a_forecaster_has_the_patterns_and_cases_of_errors_and_its_failures_and_cost(visitor):
    page, errors = visitor.read("/forecaster", name="m/rash"), costliest("m/rash", limit=20, home=visitor.home)
    assert "overconfident" in errors.blocks[0].text
    assert errors.blocks[0].text in page.text
    assert page.column("Question") == list(errors.question)
    assert "3 of 120 attempts: 3 unreadable" in page.text
    assert "$0.24, or $2.00 per 1,000 forecasts" in page.text
    assert page.all("//figcaption") == ["Calibration", "Over time"]
    assert event_numbers(page.follow("Failures")) == {7, 57, 107}
    assert not event_numbers(page) & event_numbers(page.follow("Next"))


def test_a_pair_has_the_verdict_of_compare_and_the_cases_behind_the_gap(visitor):
    page = visitor.read("/pair", **PAIR)
    assert page.all("//p[@class='headline']") == [compare(*PAIR.values(), home=visitor.home).blocks[0].text]
    assert page.all("//h4") == list(costliest("m/rash", "m/careful", home=visitor.home).question)
    assert [text.split()[0] for text in page.all("(//div[@class='columns'])[1]//blockquote")] == [*PAIR.values()]
    assert not event_numbers(page) & event_numbers(page.follow("m/careful did worse"))


def test_versions_lead_to_the_difference_of_their_prompts(visitor):
    versions = visitor.read("/forecaster", name="m/careful")
    page = versions.follow("with the current")
    assert "-Guess." in page.all("//details[@open]//span[@class='removed']")
    assert "+Use the base rate." in page.all("//details[@open]//span[@class='added']")
    assert "This is an earlier version" in versions.follow("v1").text


def test_a_win_that_the_leaderboard_does_not_allow_is_said_to_be_so(own_visitor):
    home = own_visitor.home
    assert "Go by the leaderboard" not in own_visitor.read("/pair", **PAIR).text
    (home.path / "forecast.toml").write_text("[evaluation]\nmin_events = 1000\n")
    store_results(Home(home.path))
    (home.path / "forecast.toml").unlink()
    assert "Go by the leaderboard" in own_visitor.read("/pair", **PAIR).text


@pytest.mark.parametrize(
    ("kind", "loss", "answer"), [("choice", "Brier", "40% for Red"), ("numeric", "CRPS", "70 (80%: 60 to 80)")]
)
def test_every_type_of_question_has_every_page(visitor, kind, loss, answer):
    board = visitor.read("/", type=kind)
    assert board.column("Forecaster") == ["sharp", "vague"]
    for page in (board.follow("vague"), board.follow("with the first")):
        assert answer in page.text
        assert loss in page.text
        assert [visitor.get(plot).status_code for plot in plots(page)] == [200]


def test_a_pair_with_no_shared_case_says_so(visitor):
    assert "share no scored case" in visitor.read("/pair", a="sharp", b="m/rash").text


def test_hostile_text_stays_text_and_its_links_work(visitor, studied):
    own = visitor.read("/", domain=studied.domain).follow(studied.name)
    pair = visitor.read("/pair", a=studied.name, b="m/rash")
    for page in (own, pair):
        assert studied.name in page.text
        assert studied.script in page.text
        assert not page.tree.xpath("//script | //i | //*[@onerror or @style]")
        assert "default-src 'none'" in page.reply.headers["content-security-policy"]
    drawn = lxml.etree.fromstring(visitor.get(plots(pair)[0]).content)
    assert studied.name in " ".join(" ".join(drawn.itertext()).split())


def test_plots_that_are_drawn_at_once_are_those_drawn_in_turn(visitor):
    addresses = plots(visitor.read("/forecaster", name="m/rash"))
    with ThreadPoolExecutor(4) as threads:
        together = [reply.text for reply in threads.map(visitor.get, addresses * 2)]
    assert together == [visitor.get(address).text for address in addresses] * 2


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        ("/nowhere/at/all", 404, "no such page"),
        ("/plot.svg?id=gone&width=340", 404, "no such page"),
        ("/forecaster", 400, "lacks name"),
        ("/forecaster?name=m/carful", 404, "m/careful"),
        ("/forecaster?name=a%00b", 400, "no NUL"),
        ("/pair?a=m/rash&b=m/rash@v9", 404, "no version v9"),
        ("/?source=north' OR true --", 400, "one of: north, south"),
        ("/?since=1;DROP", 400, "a date such as"),
        ("/?since=2025-05-01&until=2025-04-01", 400, "is after"),
        ("/?type=odd", 400, "one of: binary"),
        ("/?split=all", 400, "one of: dev, test"),
        ("/?sort=1--", 400, "one of: Rank"),
        ("/?page=0", 400, "from 1 up"),
        ("/?page=%C2%B2", 400, "from 1 up"),
        ("/?page=9", 404, "The last is 1"),
        ("/?group=9", 404, "no group 9"),
        ("/?since=9999-12-31&until=9999-12-31", 200, "No case matches"),
        ("/pair?a=m/rash&b=m/rash@v1", 200, "the same"),
    ],
)
def test_a_bad_address_is_explained(visitor, address, status, cause):
    assert cause in visitor.read(address, status).text


def test_only_a_posted_form_stores_the_cut_or_opens_the_test(own_visitor, studied):
    home, before = own_visitor.home, files(own_visitor.home)
    assert "Store this cut?" in own_visitor.read("/", split="dev").text
    assert max(event_numbers(own_visitor.read("/pair", **PAIR))) >= 60
    assert files(home) == before
    asked = own_visitor.read("/", split="test")
    # The second press of a double click finds the cut stored, and has agreed to nothing more.
    assert ["opens the test" in asked.press().text for _ in range(2)] == [True, True]
    assert openings(home) == []
    assert "EXPLORATORY" in own_visitor.read("/", split="dev").text

    changed_split(home.store, day(60))
    before = files(home)
    lists = [
        ("/pair", PAIR),
        ("/forecaster", {"name": "m/rash"}),
        ("/forecaster", {"name": "m/rash", "list": "failures"}),
    ]
    for address, about in lists:
        page = own_visitor.read(address, **about)
        assert max(event_numbers(page)) < 60
        assert "Looking at them opens the test" in page.follow("Look at the test").text
    assert "opens the test" in own_visitor.read("/", split="test").text
    assert "opens the test" in own_visitor.read("/case", id=studied.cases[-1]).text
    assert files(home) == before

    page = own_visitor.read("/forecaster", name="m/careful@v1", split="test").press()
    assert min(event_numbers(page)) >= 60
    assert openings(home) == [{"forecaster": "m/careful", "version": "v1", "opened_by": "view"}]
    assert "m/careful@v2 and m/rash@v1 saw" in own_visitor.read("/pair", split="test", **PAIR).text
    # A baseline's page shows the cases too, and the reader may tune any forecaster on them.
    own_visitor.read("/forecaster", name="market", split="test").press()
    assert len(openings(home)) == 3

    add_questions(home, [question("later", as_of=day(200), outcome=1)])
    assert "opens the test" in own_visitor.read("/pair", split="test", **PAIR).text


def test_no_filter_command_or_report_shows_the_test_unasked(own_visitor):
    home = own_visitor.home
    changed_split(home.store, day(60))
    for address, about in (("/", {}), ("/pair", PAIR), ("/forecaster", {"name": "m/rash"})):
        page = own_visitor.read(address, since=f"{day(60):%Y-%m-%d}", **about)
        assert "No case matches" in page.text
        assert "opens the test" in page.follow("Look at the test").text
    north = own_visitor.read("/", source="north")
    assert set(north.column("Cases")) == {"30"} and "Test cases are left out" in north.text

    errors = costliest("m/rash", limit=20, home=home)
    assert own_visitor.read("/forecaster", name="m/rash").column("Question") == list(errors.question)
    assert errors.as_of.max() < day(60).replace(tzinfo=None)
    results = Results(home)
    for section in (mistakes(results), *prompts(results)):
        assert max(map(int, re.findall(r"test:q(\d+)@", str(section.blocks)))) < 60
        assert "Test cases are left out" in section.blocks[1]
    assert openings(home) == []


def test_a_look_at_the_test_is_recorded_before_there_is_any_forecaster(empty_visitor):
    home = empty_visitor.home
    cases = add_questions(home, [question(f"q{n}", as_of=day(10 * n), outcome=1) for n in range(3)])
    changed_split(home.store, day(5))
    assert "opens the test" in empty_visitor.read("/case", id=cases[2]).text
    assert "Will q2 happen?" in empty_visitor.read("/case", id=cases[2]).press().text
    assert [row["forecaster"] for row in openings(home)] == ["reader"]


def test_it_says_when_results_are_behind_and_shows_new_ones(own_visitor, studied):
    home = own_visitor.home
    (unsettled,) = add_questions(home, [question("open")])
    add_forecasts(home, "market", {unsettled: 0.5}, kind="market")
    assert "stored results" not in own_visitor.read("/").text

    add_forecasts(home, "m/new", dict.fromkeys(studied.cases[:70], 0.5))
    page = own_visitor.read("/")
    assert "lack 70 newer forecasts" in page.text
    assert "m/new" not in page.column("Forecaster")
    assert "m/new" in page.follow("Compute them now").column("Forecaster")
    assert "on 70 cases" in own_visitor.read("/forecaster", name="m/new").text

    store_results(home)
    page = own_visitor.read("/")
    assert "m/new" in page.column("Forecaster")
    assert "stored results" not in page.text
    add_questions(home, [question("open", outcome=1)])
    assert "lack the outcomes of 1 case" in own_visitor.read("/").text


def test_half_of_an_evaluation_is_waited_out(own_visitor, studied, monkeypatch):
    home, held = own_visitor.home, []
    add_forecasts(home, "m/new", dict.fromkeys(studied.cases, 0.5))
    publish = home.store.publish
    with monkeypatch.context() as patch:
        patch.setattr(
            home.store, "publish", lambda *both: held.append(both) if both[0] is LEADERBOARD else publish(*both)
        )
        store_results(home)
    monkeypatch.setattr(reading, "_PUBLISHING_SECONDS", 3600)
    monkeypatch.setattr(reading, "sleep", lambda _: publish(*held.pop()))
    assert "m/new" in own_visitor.read("/").column("Forecaster")
    assert not held


def test_an_empty_home_says_what_to_do(empty_visitor):
    assert "forecast quickstart" in empty_visitor.read("/").text
    assert "no two forecasters" in empty_visitor.read("/pair").text
    assert "no forecasters yet" in empty_visitor.read("/forecaster", 404, name="x").text
    (tour := empty_visitor.home.path / "sandbox").mkdir()
    (tour / "sandbox.json").touch()
    assert f"forecast view {tour}" in empty_visitor.read("/").text
