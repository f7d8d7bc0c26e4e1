"""What `--help` shows."""

import pytest
import typer

from forecast_assets.cli.app import app
from forecast_assets.cli.output import print_table
from forecast_assets.utils.modules import modules_in

modules_in("forecast_assets.cli.commands")


@pytest.mark.parametrize("group", [[], *([group.name] for group in app.registered_groups)], ids=str)
def test_no_summary_is_cut_off_at_80_columns(forecast, monkeypatch, group):
    monkeypatch.setenv("COLUMNS", "80")
    listed = forecast(*group, "--help").out.partition("Commands:\n" if group else "Get started:\n")[2]
    summaries = [line for line in listed.splitlines() if line.startswith(" ")]
    assert summaries
    assert [line for line in summaries if line.endswith("...") or not line.endswith(".")] == []


def test_every_command_is_listed_under_one_task(forecast):
    shown = forecast("--help").out.partition("Get started:\n")[2].splitlines()
    listed = [line.split()[0] for line in shown if line.startswith(" ")]
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
    assert "Read the results:" in shown


def test_a_table_aligns_numbers_and_wide_letters_and_keeps_text_as_text(capsys):
    print_table(["id", "n"], [["007", "1,200"], ["日本\x1b\n[b]", None], ["1e3", 0.5]])
    assert capsys.readouterr().out.splitlines() == [
        "id            n",
        "--------  -----",
        "007       1,200",
        "日本 [b]      -",
        "1e3         0.5",
    ]
