"""Runs one forecaster of a backtest and records where that left it. Every launcher's forecasters go through here."""

from dataclasses import dataclass

from forecast_assets.backtesting import daily_loop
from forecast_assets.backtesting.backtest import Backtest
from forecast_assets.backtesting.runner import RunSummary
from forecast_assets.errors import ForecastError
from forecast_assets.strategies.baselines import BASELINES


@dataclass(frozen=True)
class Asked:
    """What one forecaster of a backtest did. `nothing_to_ask` says why a model has no case yet."""

    backtest: Backtest
    name: str
    summary: RunSummary
    nothing_to_ask: str | None = None

    @property
    def calls_a_model(self) -> bool:
        return self.backtest.forecasters[self.name].model is not None

    @property
    def unfinished(self) -> str | None:
        """Why it stopped short of its last case, and what to do. An ensemble only waits, until its member has run."""
        name, done, request = self.name, self.summary, self.backtest.request
        if not (done.stopped and self.calls_a_model):
            return None
        if self.backtest.held_back(name):
            return f"{name} is unfinished: {done.stopped}. In the Launchpad, that is `upgrade: true`."
        if not done.out_of_budget:
            return f"{name} is unfinished: {done.answered:,} answered. {done.stopped}"
        if request.unattended:
            remedy = "It goes on tomorrow. To spend more today, raise [backtest] daily_budget_usd in forecast.toml."
        elif request.budget_usd is None:
            remedy = "To spend more, raise [backtest] budget_usd in forecast.toml, and run it again."
        else:
            remedy = "To spend more, raise this run's budget_usd (--budget), and run it again."
        counts = f"{done.answered:,} answered, {done.left:,} left"
        return f"{name} is unfinished: {counts}. {done.stopped.rstrip('.')}. {remedy}"


def ask(backtest: Backtest, name: str) -> Asked:
    """Have the forecaster answer what it is missing, once its context is judged and the baselines have its cases."""
    home, request, forecaster = backtest.home, backtest.request, backtest.forecasters[name]
    # With a release date, only time or an import can bring it cases. Without one, running it raises the error.
    if forecaster.starts_at and (reason := daily_loop.why_untestable(home, forecaster, request.pending)):
        return Asked(backtest, name, RunSummary(), reason)
    if name not in BASELINES:
        backtest.judge_context()
        backtest.run_absent_baselines()
    if forecaster.model and backtest.missing(name).num_rows:
        # Said beforehand, since a run that is killed can say nothing.
        daily_loop.record_status(home, name, request, "its run was interrupted, or is still going")
    try:
        summary = backtest.run(name)
    except ForecastError as error:
        daily_loop.record_status(home, name, request, str(error))
        raise
    daily_loop.record_status(home, name, request, summary.stopped if forecaster.model else None)
    return Asked(backtest, name, summary)
