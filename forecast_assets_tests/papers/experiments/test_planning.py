import pytest

from forecast_assets.backtesting.backtest import BacktestRequest
from forecast_assets.cases.building import refresh_cases
from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.errors import ForecastError
from forecast_assets.papers.experiments.experiment import Experiment
from forecast_assets.papers.experiments.stages import PromptTests
from forecast_assets.store.tables.markets import PRICES
from forecast_assets_tests.archives import day, question


def planned(home, name, **asked):
    return Experiment(home, name, BacktestRequest((), **asked))


def strategies(experiment):
    return [name.removeprefix("mine/") for name in experiment.backtest.forecasters if name.startswith("mine/")]


def test_each_of_the_snapshot_papers_filters_is_counted(configure, stock):
    home = configure()
    stock(
        home,
        also=[
            question("pending", price=0.5),
            question("before", as_of=day(-60), price=0.5, outcome=1),
            question("old", price=0.5, outcome=1, opened_at=day(-60)),
            *(question(f"wide{n}", event="wide", price=0.5, outcome=0) for n in range(7)),
            question("unpriced", outcome=1),
            question("unresearched", price=0.5, outcome=1),
        ],
    )
    experiment = planned(home, "snapshots")
    assert [count for count, _ in experiment.funnel] == [31, 30, 29, 22, 21, 20]
    assert experiment.backtest.cases.num_rows == 20
    assert strategies(experiment) == [
        "event[context=imported,show_kind=false]",
        "direct[context=imported]",
        "event[show_kind=false]",
        "direct",
        "event[context=imported,show_kind=false,show_price=true]",
        "event[show_kind=false,show_price=true]",
    ]
    hinted = planned(configure("[experiments.snapshots]\noptions = { show_kind = true }"), "snapshots")
    assert strategies(hinted)[:3] == ["event[context=imported]", "direct[context=imported]", "event"]
    assert len(strategies(planned(configure("[experiments.snapshots]\nprice_in_prompt = false"), "snapshots"))) == 4


def test_each_market_is_asked_once_among_the_cases_that_match(configure, stock):
    home = configure()
    again = question("q0", event="e0", as_of=day(1), outcome=1, resolved_at=day(2))
    stock(home, events=1, also=[again])
    assert [count for count, _ in planned(home, "conversation").funnel] == [3, 3, 2]
    later = planned(home, "conversation", where="as_of > '2025-03-01' -- the second day")
    assert later.backtest.cases["market_id"].to_pylist() == ["test:q0"]


def test_the_conversations_control_makes_as_many_calls(configure, stock):
    home = configure()
    stock(home, events=1)
    experiment = planned(home, "conversation")
    assert strategies(experiment) == [
        *("yes-no", "arguments", "conversation", "conversation[rounds=10]", "arguments[samples=164]")
    ]
    calls = {name: expected.usage.calls for name, expected in experiment.backtest.estimates().items()}
    assert calls["mine/conversation"] == calls["mine/arguments[samples=164]"] == 2 * 820


def test_the_sweeps_change_one_option_at_a_time(configure, stock):
    home = configure()
    stock(home, events=1)
    options = [name.removeprefix("conversation") for name in strategies(planned(home, "conversation-sweeps"))]
    assert options == [
        *("", "[agents=5]", "[agents=10]", "[temperature=0.3]", "[temperature=0.5]", "[arguments=6]", "[arguments=8]")
    ]


def test_reflections_control_gets_the_training_calls_as_samples(configure, stock):
    home = configure("[experiments.self-reflection]\nbatch_sizes = [5]\ntraining_cases = 10")
    stock(home)
    learners = planned(home, "self-reflection").backtest
    (learner,) = (own for name, own in learners.estimates().items() if name in learners.forecasters)
    *versions, control = PromptTests(learners, control=True).estimates.values()
    assert [version.usage.calls for version in versions] == [5 * learner.cases] * 3
    assert learner.training.calls == 2 * (5 * 5 + 3)
    assert 0 <= control.usage.calls - learner.usage.calls < learner.cases


def test_staleness_runs_without_snapshots_and_the_others_say_what_they_lack(configure, stock):
    home = configure()
    stock(home, snapshots=0)
    assert strategies(planned(home, "staleness")) == ["event[show_kind=false]"]
    with pytest.raises(ForecastError, match="needs settled cases with snapshots"):
        strategies(planned(home, "context-ensemble"))


def test_the_corpus_is_the_pipeline_of_cases_that_have_no_snapshots(configure, stock):
    home = configure()
    stock(home, events=1, also=[question(f"late{n}", as_of=day(n), price=0.5, outcome=1) for n in (20, 50)])
    add_documents(home, [{"text": "News.", "captured_at": day(n)} for n in (-1, 19, 51)])
    assert planned(home, "snapshots").pipeline == "imported"
    experiment = planned(home, "snapshots", where="as_of > '2025-03-10'")
    assert strategies(experiment)[1] == "direct[context=corpus]" and "no snapshots" in experiment.departure
    assert experiment.backtest.cases["market_id"].to_pylist() == ["test:late20"]

    talk = planned(home, "conversation")
    assert strategies(talk)[0] == "yes-no" and 'pipeline = "corpus"' in talk.departure
    named = planned(configure("[experiments.conversation]\npipeline = 'corpus'"), "conversation")
    assert all("context=corpus" in name for name in strategies(named)) and "paper shows no" in named.departure


def test_the_conversation_paper_wants_100_traders_where_their_number_was_known(configure, stock):
    home = configure()
    stock(home, events=0, also=[question(name, outcome=1) for name in ("few", "enough", "later", "unknown")])
    quotes = [("few", -1, 99), ("enough", -1, 100), ("later", -1, 5), ("later", 1, 500)]
    row = {"price": 0.5, "origin": "user"}
    home.store.add(
        PRICES,
        [row | {"market_id": f"test:{m}", "quoted_at": day(d), "known_at": day(d), "traders": n} for m, d, n in quotes],
    )
    refresh_cases(home)
    assert set(planned(home, "conversation").backtest.cases["market_id"].to_pylist()) == {"test:enough", "test:unknown"}
    assert planned(home, "staleness").funnel[1][0] == planned(home, "self-reflection").funnel[-1][0] == 4
    assert planned(configure("[experiments.conversation]\nmin_traders = 5"), "conversation").funnel[-1][0] == 4


def test_a_pipeline_with_few_snapshots_is_used_and_the_run_says_so(configure, stock):
    home = configure()
    stock(home, events=2, snapshots=1)
    experiment = planned(home, "snapshots")
    assert experiment.backtest.cases.num_rows == 4
    assert "most cases here have fewer" in experiment.departure
    with pytest.raises(ForecastError, match="none have 2 or more imported snapshots"):
        strategies(planned(home, "context-ensemble"))


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("snapshot", None, "Did you mean `snapshots`"),
        ("own", "", "give it `strategies`"),
        ("own", "preset = 'stale'", "Did you mean `staleness`"),
        ("own", "strategies = ['drect']", "Did you mean `direct`"),
        ("own", "strategies = ['direct']\nanalyses = ['sweep']", "Did you mean `sweeps`"),
        ("own", "strategies = ['direct']\nwhere = 'outcome = 1'", "experiments.own.where is not a condition"),
        ("own", "strategies = ['direct']\nwhere = 'price > 0.9'", "4 cases left, none match experiments.own.where"),
        ("snapshots", "snapshots = 5", "none have 5 or more imported snapshots"),
        ("snapshots", "max_event_markets = 1", "Raise max_event_markets"),
        ("snapshots", "models = []\n[backtest]\nmodels = []", "needs a model"),
        ("context-ensemble", "snapshots = 1", "needs `snapshots` of 2 or more"),
        ("context-ensemble", "pipeline = 'none'", "needs `snapshots` of 2 or more"),
        ("conversation", "options = { agent = 4 }", "Did you mean `agents`"),
        ("conversation", "options = { agents = 1 }", "agents"),
    ],
)
def test_a_faulty_experiment_is_refused_with_its_cause(configure, stock, name, table, message):
    home = configure("" if table is None else f"[experiments.{name}]\n{table}")
    stock(home, events=2)
    with pytest.raises(ForecastError, match=message):
        strategies(planned(home, name))
