import pytest

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cases.building import refresh_cases
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.home import Home
from forecast_assets.leaks.run import audit
from forecast_assets.store.seals import seal
from forecast_assets.store.tables import all_tables
from forecast_assets.store.tables.context import snapshot_id
from forecast_assets.strategies.baselines import BASELINES
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question


@pytest.fixture(scope="session")
def archive(tmp_path_factory, _without_catalogue):
    """A home with a little of everything, which tests only read. Text that must not be shared is in capitals."""
    path = tmp_path_factory.mktemp("archive")
    (path / "forecast.toml").write_text("[backtest]\nmax_price_age_days = 3\n[evaluation]\nmin_events = 5")
    home, tables = Home(path), all_tables()
    asked = [question(f"q{n}", as_of=day(n), price=0.2 + n / 20, outcome=int(n % 3 > 0)) for n in range(12)]
    asked[2]["market"] |= {"source": "kalshi", "origin": "capture", "question": "RESTRICTED?"}
    asked[3]["market"] |= {"source": "polymarket", "origin": "forecastbench"}
    asked[4]["market"]["question"] = '=HYPERLINK("x")\x07'
    cases = add_questions(home, [*asked, question("open")])
    home.store.add(tables["resolutions"], [{"market_id": "test:q5", "status": "no", "origin": "user"}])

    texts = [("q0", "extractive", "VERBATIM result"), ("q1", "rag", "A summary"), ("q2", "rag", "RESTRICTED summary")]
    ids = [snapshot_id(f"test:{event}", pipeline, day(-1), text) for event, pipeline, text in texts]
    about = {"captured_at": day(-1), "known_at": day(-1), "position": 0, "usable": True, "origin": "capture"}
    home.store.add(
        tables["snapshots"],
        [
            about | {"snapshot_id": i, "event_id": f"test:{e}", "pipeline": p, "text": t}
            for i, (e, p, t) in zip(ids, texts, strict=True)
        ],
    )
    refresh_cases(home)
    audit(home)
    leak = {"snapshot_id": ids[0], "states_outcome": True, "evidence": "VERBATIM result"}
    home.store.add(tables["audits"], [home.store.rows("FROM audits WHERE snapshot_id = ?", ids[:1])[0] | leak])
    home.store.add(tables["documents"], [{"document_id": "d", "text": "VERBATIM page"}])
    call = {"call_id": "c", "purpose": "forecast", "step": "ask", "model": "m", "reply": "0.5", "called_at": day(20)}
    home.store.add(tables["calls"], [call | {"prompt": "VERBATIM RESTRICTED", "input_tokens": 1, "output_tokens": 1}])

    add_forecasts(home, "m/direct", dict.fromkeys(cases, 0.1), version="z-old")
    add_forecasts(home, "m/direct", dict.fromkeys(cases, 0.7) | {cases[6]: None}, version="new")
    backtest = Backtest(home, BacktestRequest(tuple(BASELINES)))
    for name in BASELINES:
        backtest.run(name)
    evaluate(home)
    seal(home.store)
    return home
