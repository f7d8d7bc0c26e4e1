import re

import pytest

from forecast_assets.errors import ForecastError
from forecast_assets.settings import example_settings, load_settings

SECRET = "sk-" + "a1B2" * 10


def load(tmp_path, content):
    path = tmp_path / "forecast.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_settings(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[backtest]\nbuget_usd = 5", "backtest: unknown key `buget_usd`. Did you mean `budget_usd`?"),
        ("[backtset]\nseed = 5", "unknown key `backtset`. Did you mean `backtest`?"),
        ("[backtest]\nearly = true", "Did you mean `include_early`?"),
        ("[models.a]\nrelesed = 2025-01-01", "models.a: unknown key `relesed`. Did you mean `released`?"),
        ("[backtest]\nreleased = 2025-01-01", "It belongs under [models.NAME]"),
        ("daily_budget_usd = 3", "It belongs under [backtest]"),
        (
            '[imports]\ninbox_dates = "dayfirst"',
            "imports.inbox_dates: 'dayfirst' is not valid. Did you mean `day-first`?",
        ),
        ('[backtest]\nmodels = "mine"', "backtest.models: must be a list"),
        ('[models]\nmodel = "x"', "models.model: must be a table"),
        ("[backtest]\nbudget_usd = true", "`budget_usd` must be a number"),
        ("[backtest]\nbudget_usd = -1", "backtest.budget_usd: Input should be greater than or equal to 0, not -1"),
        ("[models.a]\nreleased = 20250131", "models.a.released: must be a date"),
        ("[backtest]\nbudget_usd = 2,5\n", "Write a decimal point"),
        ("[backtest]\ninclude_early = True\n", "at `include_early`"),
        ("[models.a]\nmodel = “x”\n", "curly quotes"),
        ("[backtest]\nseed\xa0= 1\n", "no-break space"),
        ('[imports]\ninbox = "C:\\Users\\me"\n', "single quotes"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
)
def test_an_error_names_the_key_and_the_fix(tmp_path, text, expected):
    with pytest.raises(ForecastError, match=re.escape(expected)):
        load(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [f"[models.a]\napi_key_env = {SECRET}\n", f'[models]\napi_key = "{SECRET}"', f'[[backtest]]\nkey = "{SECRET}"'],
)
def test_an_error_does_not_show_a_pasted_key(tmp_path, text):
    with pytest.raises(ForecastError) as refused:
        load(tmp_path, text)
    assert "a1B2" not in str(refused.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_settings_read_the_same_however_they_were_saved(tmp_path, encoding, line_end):
    text = '# Zoë\n[imports]\ninbox = "boîte"\n'.replace("\n", line_end)
    assert load(tmp_path, text.encode(encoding)).imports.inbox == "boîte"


def test_the_example_is_valid_with_every_line_in_use(tmp_path):
    settings = load(tmp_path, re.sub(r"(?m)^# ", "", example_settings()))
    assert settings.imports.inbox_dates == "day-first"
