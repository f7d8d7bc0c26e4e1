import json
import re

from forecast_assets.errors import ForecastError
from forecast_assets.utils.progress import notice

ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e"
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


def test_no_command_prints_an_escape_from_a_file(forecast, tmp_path):
    path = tmp_path / f"sheet{ESCAPES}.csv"
    path.write_text(
        f"id,question,as_of,outcome,rules,forecaster,p,reasoning,x{ESCAPES}\n"
        f"a,Will{ESCAPES} it?,2025-03-01,1,R{ESCAPES},Ann,0.9,So{ESCAPES},1\n",
        encoding="utf-8",
    )
    runs = [
        forecast("import", "snapshots", path, "--dry-run", fails=True),
        forecast("import", "questions", path, "--no-evaluate"),
        forecast("import", "forecasts", path, "--no-evaluate"),
        forecast("import", "list"),
        forecast("show", "user:a@2025-03-01T00:00:00Z"),
        forecast("show", f"no{ESCAPES}", fails=True),
        *(forecast("sql", "SELECT question FROM markets", "--format", form) for form in ("table", "csv", "json")),
    ]
    assert [run for run in runs if CONTROL.search(run.out + run.err)] == []
    assert json.loads(runs[-1].out) == [{"question": f"Will{ESCAPES} it?"}]


def test_notices_and_errors_hold_no_escape(capsys):
    notice(f"a{ESCAPES}\nb")
    assert capsys.readouterr().err == "a]0;title[2J31m\nb\n"
    assert str(ForecastError(f"a{ESCAPES}\nb")) == "a]0;title[2J31m\nb"
