"""`forecast show`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.output import say

if TYPE_CHECKING:
    from forecast_assets.backtesting.dossier import Dossier


@app.command()
def show(
    case_id: Annotated[str, typer.Argument(help="As in the view `cases`. A market_id will do if it has one case.")],
    forecaster: Annotated[str | None, typer.Option(help="Show only this forecaster's answer.")] = None,
) -> None:
    """One case, with every forecast, prompt and reply."""
    from forecast_assets.backtesting.dossier import dossier_of

    dossier = dossier_of(open_home().store, case_id, forecaster)
    _print_case(dossier)
    for forecast in dossier.forecasts:
        _print_forecast(forecast, dossier)


def _print_case(dossier: "Dossier") -> None:
    case = dossier.case
    say(f"{case['case_id']}\n\n{case['question']}\n")
    facts = {
        "Rules": case["rules"],
        "Page": case["url"],
        "As of": f"{case['as_of']:%Y-%m-%d %H:%M} UTC",
        "Scheduled close": case["close_at"] and f"{case['close_at']:%Y-%m-%d %H:%M} UTC",
        "Price": None if case["price"] is None else f"{case['price']:.3f}, {case['price_age_days']:.1f} days old",
        "Outcome": {1: "YES", 0: "NO"}.get(case["outcome"]),
        "Settled": case["resolved_at"] and f"{case['resolved_at']:%Y-%m-%d}{'' if case['matured'] else ', early'}",
        "Excluded": "; ".join(f"{row['reason']} ({row['forecaster'] or 'all'})" for row in dossier.exclusions),
    }
    for label, value in facts.items():
        if value:
            say(f"{label}: {value}")


def _print_forecast(forecast: dict[str, Any], dossier: "Dossier") -> None:
    answer = f"{forecast['probability']:.4f}" if forecast["status"] == "ok" else f"failed, {forecast['error']}"
    say(f"\n=== {forecast['forecaster']}: {answer}{' (stale)' if forecast['stale'] else ''}")
    if forecast["reasoning"]:
        say(forecast["reasoning"])
    if forecast["details"]:
        say(f"Details: {forecast['details']}")
    for call in filter(None, map(dossier.calls.get, forecast["call_ids"] or ())):
        say(f"\n--- prompt ({call['step']})\n{call['prompt']}\n--- reply\n{call['reply']}")
