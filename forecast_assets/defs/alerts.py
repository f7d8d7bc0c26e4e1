"""What the loop tells its owner unasked: failed runs, new winners, and settings that are wrong."""

import dagster as dg

from forecast_assets.backtesting.prediction import live_problems
from forecast_assets.defs.automation import follows
from forecast_assets.defs.days import today
from forecast_assets.defs.housekeeping import has_run
from forecast_assets.defs.resources import HomeResource, unreadable_settings
from forecast_assets.defs.steps import columns_of, recorded, step
from forecast_assets.errors import ForecastError
from forecast_assets.forecasters.forecaster import forecaster_names
from forecast_assets.forecasters.roster import problems_with
from forecast_assets.home import Home
from forecast_assets.markets.alerts import post_alert, report_failure
from forecast_assets.store.tables.forecasters import WINNER_ALERTS
from forecast_assets.utils.hashing import digest

_ON = dg.DefaultSensorStatus.RUNNING
_ALERT_TAG = "forecast/alert"


@dg.run_failure_sensor(
    monitor_all_code_locations=True,
    default_status=_ON,
    description="Posts each failed run to the webhook. A retry that fails in the same way is posted once a day.",
)
def failure_alert(context: dg.RunFailureSensorContext, home: HomeResource) -> None:
    run = context.dagster_run
    causes = filter(None, map(_cause, context.get_step_failure_events()))
    error = "\n".join(causes) or context.failure_event.message or "No reason was recorded."
    alert = {_ALERT_TAG: digest(today(home), run.job_name, error)}
    if not has_run(context.instance, tags=alert) and report_failure(home, run.job_name, run.run_id, error):
        context.instance.add_run_tags(run.run_id, alert)


@dg.asset(
    group_name="alerts",
    deps=["standings", "comparisons_by_kind"],
    automation_condition=follows(),
    metadata=columns_of(WINNER_ALERTS),
)
@step
def winner_alerts(context: dg.AssetExecutionContext, home: HomeResource) -> dg.MaterializeResult:
    """Tells the webhook, once, when one of your forecasters is shown to be better or worse than another."""
    from forecast_assets.report.wins import new_wins, wins_in_words

    if not (wins := new_wins(home)):
        return recorded(home, news="No win is new.")
    # One that could not be posted is still new after the next evaluation.
    if posted := post_alert(home, wins_in_words(wins), wins=wins):
        home.store.add(WINNER_ALERTS, wins)
    return recorded(home, news=wins_in_words(wins), posted=posted)


@dg.asset(group_name="alerts", kinds={"toml"})
@step
def settings(home: HomeResource) -> None:
    """Red while forecast.toml cannot be read, or lists a forecaster that cannot run. Its error says why."""
    if problem := settings_problem(home):
        raise ForecastError(problem)


check_settings = dg.define_asset_job("check_settings", [settings], description="Fails if forecast.toml is wrong.")


@dg.sensor(
    job=check_settings,
    minimum_interval_seconds=60,
    default_status=_ON,
    description="Runs check_settings, which raises the alert, daily while forecast.toml is wrong and once after.",
)
def settings_alert(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.RunRequest | dg.SkipReason:
    problem = settings_problem(home)
    state = digest(today(home), problem) if problem else "sound"
    if state == (context.cursor or "sound"):
        return dg.SkipReason(problem or "The settings are sound.")
    context.update_cursor(state)
    return dg.RunRequest()


def settings_problem(home: Home) -> str:
    """What is wrong with forecast.toml, a line for each mistake. Empty if nothing is."""
    if unreadable := unreadable_settings(home):
        return unreadable
    problems = []
    try:
        problems += [f"[live] needs {name}, which cannot run. {why}" for name, why in live_problems(home).items()]
        problems += problems_with(home, forecaster_names(home)).values()
    except ForecastError as error:
        problems.append(str(error))
    return "\n".join(dict.fromkeys(problems))


def _cause(event: dg.DagsterEvent) -> str | None:
    failure = event.step_failure_data
    if failure.user_failure_data and failure.user_failure_data.description:
        return failure.user_failure_data.description
    return (failure.error.cause or failure.error).message.strip() if failure.error else None
