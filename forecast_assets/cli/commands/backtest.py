"""`forecast backtest`."""

from dataclasses import replace
from typing import Annotated

import typer

from forecast_assets.cli.app import Daily, EveryForecaster, Side, app, open_home, require_one_budget
from forecast_assets.errors import ForecastError


@app.command()
def backtest(
    model: Annotated[list[str] | None, typer.Option(help="A model's name. Repeat it for several.")] = None,
    strategy: Annotated[list[str] | None, typer.Option(help="A strategy's name, or name@previous. Repeatable.")] = None,
    bot: Annotated[list[str] | None, typer.Option(help="A bot's name. Repeat it for several.")] = None,
    experiment: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A paper's preset (snapshots, context-ensemble, staleness, conversation, conversation-sweeps, "
            "self-reflection), or one of your own in forecast.toml.",
        ),
    ] = None,
    where: Annotated[str | None, typer.Option(metavar="SQL", help="A condition on the view `cases`.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Use only N events.")] = None,
    split: Side = None,
    label: Annotated[str | None, typer.Option(metavar="TEXT", help="A note on this version.")] = None,
    budget: Annotated[
        float | None, typer.Option(min=0, metavar="USD", help="Spending cap. Default: budget_usd.")
    ] = None,
    daily: Daily = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Ask again about cases that failed.")] = False,
    rerun: Annotated[bool, typer.Option("--rerun", help="Ask again about every case, and pay again.")] = False,
    upgrade: Annotated[bool, typer.Option("--upgrade", help="Rerun forecasters that this release changed.")] = False,
    batch: Annotated[bool, typer.Option("--batch", help="Use the Batch API: half price, within a day.")] = False,
    abandon: Annotated[
        bool, typer.Option("--abandon-batches", help="Give up batches that cannot be collected, and pay again.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the calls and cost, and make no call.")] = False,
    every: EveryForecaster = False,
) -> None:
    """Forecast what is missing, evaluate, and print the leaderboard."""
    from forecast_assets.api.runs import Runs
    from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
    from forecast_assets.backtesting.batches import abandon_batches
    from forecast_assets.cli.backtests import print_plan, run_and_print
    from forecast_assets.cli.experiments import print_experiment_plan, run_experiment
    from forecast_assets.forecasters.forecaster import forecaster_names
    from forecast_assets.papers.experiments.experiment import Experiment

    require_one_budget(budget, daily)
    if abandon and dry_run:
        raise ForecastError("A dry run changes nothing, so it takes no --abandon-batches.")
    home = open_home()
    if abandon:
        abandon_batches(home, model or ())
    asked = BacktestRequest(
        (),
        where,
        limit,
        retry_failed,
        upgrade,
        budget,
        unattended=daily,
        batch=batch,
        split=split,
        label=label,
        rerun=rerun,
    )
    if experiment is not None:
        if bot:
            raise ForecastError("An experiment varies a model's conditions, so it takes no --bot. Run that on its own.")
        chosen = Experiment(home, experiment, asked, model or (), strategy or ())
        (print_experiment_plan if dry_run else run_experiment)(chosen, every)
        return
    planned = Backtest(home, replace(asked, forecasters=forecaster_names(home, model or (), strategy or (), bot or ())))
    if dry_run:
        print_plan(planned, every=every)
        return
    with Runs(home) as runs:
        run_and_print(runs, planned, every)
