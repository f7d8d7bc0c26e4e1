"""`forecast show`."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forecast_assets.cli.app import EveryForecaster, app, open_home
from forecast_assets.cli.output import say
from forecast_assets.cli.trails import print_trail
from forecast_assets.utils.phrases import listed

if TYPE_CHECKING:
    from forecast_assets.cases.details import CaseDetails
    from forecast_assets.home import Home

_MOST_CALLS = 12
_MOST_FORECASTS = 10


@app.command()
def show(
    case_id: Annotated[str, typer.Argument(help="From the view `cases`, or the id of a market with one case.")],
    forecaster: Annotated[str | None, typer.Option(help="Show only its answer. It may be name@version.")] = None,
    all_calls: Annotated[bool, typer.Option("--all-calls", help="Print every call, however many there are.")] = False,
    every: EveryForecaster = False,
) -> None:
    """Print one case with its forecasts, prompts and replies."""
    from forecast_assets.cases.details import details_of

    home = open_home()
    details = details_of(home.store, case_id, forecaster)
    _print_case(details)
    shown = details.forecasts if every else _featured(home, details.forecasts)
    if forecaster and not shown:
        say(f"\n{forecaster} has not answered this case.")
    for forecast in shown:
        _print_forecast(forecast, details)
        _print_calls(forecast, details, all_calls)
    if len(shown) < len(details.forecasts):
        say(f"\nThat is {len(shown)} of {len(details.forecasts):,} forecasts. --all prints all, and --forecaster one.")


def _featured(home: "Home", forecasts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    from forecast_assets.evaluation.results import Results, featured

    if len(forecasts) > 1:
        unhidden = set(home.store.query("SELECT forecaster FROM shown_forecasters")[0].to_pylist())
        forecasts = [forecast for forecast in forecasts if forecast["forecaster"] in unhidden]
    if len(forecasts) <= _MOST_FORECASTS:
        return forecasts
    roles = {row["forecaster"]: row["role"] for row in Results(home).board}
    places = {name: place for place, name in enumerate(roles)}
    # One that is not on the leaderboard is time-blind or has just been run, and so is the user's own.
    rows = [forecast | {"role": roles.get(forecast["forecaster"], "own")} for forecast in forecasts]
    return featured(sorted(rows, key=lambda row: places.get(row["forecaster"], len(places))), _MOST_FORECASTS)


def _print_case(details: "CaseDetails") -> None:
    from forecast_assets.report.case_words import typed_facts

    case = details.case
    excluded: dict[str, list[str]] = {}
    for row in details.exclusions:
        excluded.setdefault(row["reason"], []).append(row["forecaster"] or "all")
    say(f"{case['case_id']}\n\n{case['question']}\n")
    facts = {
        "Rules": case["rules"],
        "Page": case["url"],
        "As of": f"{case['as_of']:%Y-%m-%d %H:%M} UTC",
        "Scheduled close": case["close_at"] and f"{case['close_at']:%Y-%m-%d %H:%M} UTC",
        **(_binary_facts(case) if case["question_type"] == "binary" else typed_facts(case)),
        "Settled": case["resolved_at"] and f"{case['resolved_at']:%Y-%m-%d}{'' if case['matured'] else ', early'}",
        "Excluded": "; ".join(f"{reason} ({listed(names)})" for reason, names in excluded.items()),
    }
    for label, value in facts.items():
        if value:
            say(f"{label}: {value}")


def _binary_facts(case: dict[str, Any]) -> dict[str, str | None]:
    price = None if case["price"] is None else f"{case['price']:.3f}, {case['price_age_days']:.1f} days old"
    return {"Price": price, "Outcome": {1: "YES", 0: "NO"}.get(case["outcome"])}


def _print_forecast(forecast: dict[str, Any], details: "CaseDetails") -> None:
    from forecast_assets.report.case_words import answer_text

    if forecast["status"] != "ok":
        answer = f"failed, {forecast['error']}"
    elif forecast["probability"] is None:
        answer = answer_text(details.case, forecast)
    else:
        answer = f"{forecast['probability']:.4f}"
    marks = " (stale)" * bool(forecast["stale"]) + " (live)" * bool(forecast["live"])
    say(f"\n=== {forecast['forecaster']}: {answer}{marks}")
    if forecast["reasoning"]:
        say(forecast["reasoning"])
    recorded = json.loads(forecast["details"] or "{}")
    if isinstance(recorded, dict) and {"initial", "rounds", "dialogues", "agents"} <= recorded.keys():
        _print_conversation(recorded.pop("dialogues"), recorded.pop("rounds"))
    if recorded:
        say(f"Details: {json.dumps(recorded, ensure_ascii=False)}")
    if lineage := details.lineage(forecast["prompt_id"]):
        _print_lineage(lineage)
    if trail := details.trails.get(forecast["trail_id"]):
        print_trail(trail)


def _print_conversation(dialogues: list[dict[str, Any]], rounds: list[float]) -> None:
    for number, probability in enumerate(rounds, 1):
        for dialogue in (dialogue for dialogue in dialogues if dialogue["round"] == number):
            agents = dialogue["agents"]
            say(f"\n--- round {number}: agents {agents[0]} and {agents[1]}")
            for turn, said in enumerate(dialogue["utterances"]):
                say(f"Agent {agents[turn % 2]}: {said}")
            for agent, view in zip(agents, dialogue["perspectives"], strict=True):
                say(f"Agent {agent} takes away: {view or 'nothing'}")
        say(f"\nThe group after round {number}: {probability:.4f}")


def _print_lineage(lineage: list[dict[str, Any]]) -> None:
    say("\n--- lineage of its prompt")
    for prompt in lineage:
        facts: list[Any] = [
            f"learned from {prompt['learned_from']:%Y-%m-%d}" if prompt["learned_from"] else "the starting prompt",
            prompt["parents"] and f"from {' and '.join(prompt['parents'])}",
            prompt["fitness"] is not None and f"generation {prompt['generation']}, Brier {prompt['fitness']:.4f}",
            prompt["outdated"] and "outdated",
        ]
        say(f"{prompt['number']}. {prompt['prompt_id']}: {', '.join(filter(None, facts))}")
        for note in filter(None, (prompt["summary"], prompt["rejected"] and f"Unchanged: {prompt['rejected']}")):
            say(f"   {' '.join(note.split())}")
    if lineage[-1]["critique"]:
        say(f"\n--- the last critique\n{lineage[-1]['critique']}")
    say(f"\n--- instructions ({lineage[-1]['prompt_id']})\n{lineage[-1]['text']}")


def _print_calls(forecast: dict[str, Any], details: "CaseDetails", every: bool) -> None:
    calls = list(filter(None, map(details.calls.get, forecast["call_ids"] or ())))
    shown = calls if every or len(calls) <= _MOST_CALLS else list({call["step"]: call for call in calls}.values())
    for call in shown:
        if forecast["trail_id"] and "\n[tool]\n" in call["prompt"] and not every:
            # Its prompt repeats the conversation so far, which the trail has given.
            say(f"--- next reply\n{call['reply']}")
        else:
            say(f"\n--- prompt ({call['step']})\n{call['prompt']}\n--- reply\n{call['reply']}")
    if len(shown) < len(calls):
        say(f"\nThat is the last call of each step. --all-calls prints all {len(calls):,}.")
