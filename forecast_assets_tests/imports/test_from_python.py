import pandas as pd
import pytest

from forecast_assets import ForecastError, evaluate, import_forecasts, import_questions


def test_data_frames_import_and_are_scored(home):
    questions = pd.DataFrame({"Ticker": ["a", "b"], "question": ["A?", "B?"], "as_of": "2025-03-01", "outcome": [1, 0]})
    questions["resolved_at"] = "2025-04-01"
    (done,) = import_questions(questions, map={"id": "Ticker"}, evaluate=False)
    assert done.changes and not import_questions(questions, map={"id": "Ticker"}, evaluate=False)[0].changes
    import_forecasts(pd.DataFrame({"id": ["a", "b"], "probability": [0.9, 0.3]}), forecaster="me", evaluate=False)
    assert evaluate().leaderboard.set_index("forecaster")["brier"]["me"] == pytest.approx(0.05)
    with pytest.raises(ForecastError, match="skip_invalids"):
        import_questions(questions, skip_invalids=True)
