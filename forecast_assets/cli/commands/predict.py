"""`forecast predict`."""

from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from forecast_assets.cli.app import Daily, app, open_home, require_one_budget
from forecast_assets.errors import ForecastError

Names = list[str] | None


class AnswerFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    forecastbench = "forecastbench"


@app.command()
def predict(
    model: Annotated[Names, typer.Option(help="A model's name. Repeat it for several.")] = None,
    strategy: Annotated[Names, typer.Option(help="A strategy's name. Repeat it for several.")] = None,
    bot: Annotated[Names, typer.Option(help="A bot's name. Repeat it for several.")] = None,
    forecaster: Annotated[Names, typer.Option(help="A forecaster's full name. Default: those of [live].")] = None,
    where: Annotated[str | None, typer.Option(metavar="SQL", help="A condition on the view `cases`.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Use only N events.")] = None,
    market: Annotated[Names, typer.Option(metavar="ID", help="Only this market, followed or not. Repeatable.")] = None,
    now: Annotated[bool, typer.Option("--now", help="Ask imported questions as of now, not their as_of.")] = False,
    due: Annotated[
        datetime | None,
        typer.Option("--round", formats=["%Y-%m-%d"], metavar="DATE", help="The ForecastBench round due on that day."),
    ] = None,
    question: Annotated[str | None, typer.Option(metavar="TEXT", help="Ask just this question.")] = None,
    option: Annotated[Names, typer.Option(metavar="TEXT", help="One of its choices. Repeat it for each.")] = None,
    ends: Annotated[
        tuple[str, str] | None, typer.Option("--range", metavar="MIN MAX", help="Its range: two numbers or two dates.")
    ] = None,
    unit: Annotated[str, typer.Option(metavar="TEXT", help="The unit of its numbers.")] = "",
    rules: Annotated[str, typer.Option(metavar="TEXT", help="How it resolves.")] = "",
    background: Annotated[str, typer.Option(metavar="TEXT", help="What else a forecaster should know.")] = "",
    close: Annotated[str | None, typer.Option(metavar="TIME", help="When it is due to be decided.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the answers here, not to stdout.")] = None,
    output: Annotated[
        AnswerFormat | None, typer.Option("--format", help="Default: by the ending of --out, or else table.")
    ] = None,
    budget: Annotated[
        float | None, typer.Option(min=0, metavar="USD", help="Spending cap. Default: budget_usd.")
    ] = None,
    daily: Daily = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Ask again about cases that failed.")] = False,
    upgrade: Annotated[bool, typer.Option("--upgrade", help="Run forecasters that this release changed.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the calls and cost, and make no call.")] = False,
) -> None:
    """Forecast open questions, beside the market's prices.

    The answers are final, and are scored when their questions settle. Nothing is sent to any tournament.
    It fails if a question is left unanswered, once it has written the answers that there are.
    """
    from forecast_assets.backtesting.backtest import BacktestRequest
    from forecast_assets.backtesting.prediction import Prediction, predicting
    from forecast_assets.cases.open_cases import open_cases
    from forecast_assets.cli.backtests import print_plan
    from forecast_assets.cli.predictions import Destination, run_prediction
    from forecast_assets.exports.submission import require_one_forecaster
    from forecast_assets.imports.asked_question import Question

    if question is None and (option or ends or unit or rules or background or close):
        raise ForecastError("--option, --range, --unit, --rules, --background and --close describe a --question.")
    require_one_budget(budget, daily)
    home = open_home()
    destination = Destination.of(home, output and output.value, out)
    names = predicting(home, model or (), strategy or (), bot or (), forecaster or ())
    if submitting := destination.format == "forecastbench":
        require_one_forecaster(names)
    low, high = ends or (None, None)
    asked = None if question is None else Question(question, option or (), low, high, unit, rules, background, close)
    chosen = open_cases(home, asked, where, limit, market or (), due.date() if due else submitting, now)
    request = BacktestRequest(names, retry_failed=retry_failed, upgrade=upgrade, budget_usd=budget, unattended=daily)
    if dry_run:
        print_plan(Prediction.starting_now(home, request, chosen))
    else:
        run_prediction(home, request, chosen, destination)
