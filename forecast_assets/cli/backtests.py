"""Runs a backtest as one Dagster run per forecaster, or prints what it would take."""

from forecast_assets.api.runs import Runs
from forecast_assets.backtesting.backtest import Backtest
from forecast_assets.backtesting.budgets import CostEstimate, price_notes
from forecast_assets.backtesting.context_judging import LEAK_JUDGE
from forecast_assets.backtesting.learning import unexplained
from forecast_assets.backtesting.runner import RunSummary
from forecast_assets.cases.building import refresh_cases
from forecast_assets.cli.output import paragraph, plain, print_table, say
from forecast_assets.forecasters.names import stored_versions
from forecast_assets.llm.presets import shutdown_warning
from forecast_assets.strategies.bots.strategy import Bot
from forecast_assets.utils.phrases import abridged, counted, listed
from forecast_assets.utils.progress import notice

# A sweep may have hundreds of forecasters. Past this many, only trouble is reported one by one.
_MOST_LINES = 20


def run_backtest(runs: Runs, backtest: Backtest) -> None:
    runs.backtest(backtest.cap, [backtest], lambda stage: run_forecasters(runs, stage))


def run_and_print(runs: Runs, backtest: Backtest, every: bool) -> None:
    """On a side of the split, only the run's own results are computed, and the stored ones stay as they are."""
    from forecast_assets.cli.leaderboard import print_leaderboard, print_results
    from forecast_assets.evaluation.against_previous import edit_in_words, edits
    from forecast_assets.evaluation.filtered import results_of_run

    home, request = backtest.home, backtest.request

    def ask(stage: Backtest) -> None:
        done = run_forecasters(runs, stage)
        for edit in edits(home, stage.worth_comparing(done), stage.cases, request.split):
            for text in edit_in_words(home, edit):
                paragraph(text)
            say()

    runs.backtest(backtest.cap, [backtest], ask, None if request.split else "evaluate")
    if request.split:
        results = results_of_run(home, request.forecasters, backtest.cases, request.where, request.split)
        print_results(results, every=every, including=request.forecasters)
    else:
        print_leaderboard(home, every=every, including=request.forecasters)
        if hidden := [name for name, row in stored_versions(home.store, request.forecasters).items() if row["hidden"]]:
            paragraph(f"Hidden, and so not shown: {listed(hidden)}. `forecast hide NAME --undo` brings one back.")
    runs.require_finished()


def run_forecasters(runs: Runs, backtest: Backtest) -> dict[str, RunSummary]:
    asked: list[RunSummary] = []
    summaries = {}
    try:
        for name, done in runs.forecasters(backtest):
            summaries[name] = done
            if backtest.forecasters[name].model:
                asked.append(done)
                if (
                    len(asked) <= _MOST_LINES
                    or done.stopped
                    or done.failed
                    or done.waiting
                    or (done.skipped and not done.answered)
                ):
                    print_summary(name, done)
            elif done.stopped:
                notice(f"{name} waits: {done.stopped}.")
            elif done.why_skipped and len(backtest.forecasters) <= _MOST_LINES:
                notice("\n".join(f"{name}: {line}" for line in done.why_skipped.splitlines()))
    except KeyboardInterrupt:
        command = "the same command" + " without --rerun" * backtest.request.rerun
        notice(f"Interrupted. What was paid for is kept: run {command} to go on.")
        raise
    if len(asked) > _MOST_LINES:
        answered, cost = sum(done.answered for done in asked), sum(done.cost_usd for done in asked)
        notice(f"All {len(asked):,} forecasters: {answered:,} answered, ${cost:.4f}.")
    if backtest.request.rerun and any(done.left for done in asked) and not any(done.waiting for done in asked):
        notice("To finish this rerun, leave out --rerun. With it, every case is asked once more.")
    return summaries


def print_summary(name: str, done: RunSummary) -> None:
    notice(
        f"{name}: {done.answered:,} answered, {done.failed:,} failed, {done.skipped:,} skipped; "
        f"{done.paid_calls:,} model calls, {done.cached_calls:,} from the cache, ${done.cost_usd:.4f}."
    )
    for line in done.why_skipped.splitlines():
        notice(f"  {line}")
    if done.unconfirmed_usd:
        notice(f"  Calls that got no reply may have cost up to ${done.unconfirmed_usd:.4f} more. The cap counts that.")
    if done.waiting:
        notice(
            f"  Waiting for a batch, which can take a day: {counted(done.waiting, 'case')}. "
            "To collect it, run the same command again, or leave `forecast ui` running."
        )
    if done.first_failure:
        notice(f"  First failure: {abridged(plain(done.first_failure), 300)}")
    if done.stopped:
        notice(f"  Stopped{f' with {done.left:,} cases left' if done.left else ''}: {done.stopped}")


def print_plan(
    backtest: Backtest, later: dict[str, CostEstimate] | None = None, share: float | None = None, every: bool = False
) -> None:
    """`later` are forecasters that run afterwards under the same cap, and `share` the part of all cases it buys."""
    from forecast_assets.evaluation.power import planned_effect

    refresh_cases(backtest.home)
    backtest.check()
    estimates, budget = backtest.estimates() | (later or {}), backtest.cap.limit_usd
    events = len(backtest.cases["event_id"].unique())
    state = "open" if backtest.live else "settled"
    say(f"{backtest.cases.num_rows:,} {state} cases in {events:,} events are selected. The baselines make no call.")
    total = sum(expected.cost_usd or 0 for expected in estimates.values())
    affordable = min(1.0, budget / total) if total else 1.0
    if estimates:
        costliest = sorted(estimates, key=lambda name: -(estimates[name].cost_usd or 0))
        shown = [name for name in estimates if every or name in costliest[:_MOST_LINES]]
        print_table(
            ["forecaster", "missing cases", "calls", "tokens in", "tokens out", "est. cost", "budget buys"],
            ([name, *_figures(estimates[name], affordable, share, name == LEAK_JUDGE)] for name in shown),
        )
        if len(shown) < len(estimates):
            say(f"These are the {len(shown)} costliest of {len(estimates):,} forecasters. --all lists every one.")
        calls = sum(expected.usage.calls for expected in estimates.values())
        cost = f"estimated at ${total:,.2f}"
        if any(expected.cost_usd is None for expected in estimates.values()):
            cost = f"{cost} for those with a price," if total else "of unknown cost,"
        say(f"In all {calls:,.0f} calls, {cost} against a budget of ${budget:,.2f}.")
        say("Cached replies cost nothing, and hidden reasoning tokens cost extra. The cap holds either way.")
    models = {name: f.model for name, f in backtest.forecasters.items() if f.model}
    for warning in sorted(filter(None, set(map(shutdown_warning, models.values())))):
        say(warning)
    for line in (*price_notes(backtest.forecasters, estimates), *backtest.judging.notes(estimates)):
        say(line)
    for name in backtest.forecasters:
        if name in estimates and (training := estimates[name].training.calls):
            say(f"{name}: {training:,.0f} of its calls are training, which is paid for first.")
        if (curriculum := backtest.curriculum(name)) and (markets := unexplained(curriculum)):
            say(f"{name}: the explanation model is also asked about {len(markets):,} markets, under the same cap.")
        if isinstance(bot := backtest.forecasters[name].strategy, Bot):
            files = listed(bot.files) or "no file, so list its code under `files`, or use --rerun after a change"
            capped = "only what it reports" if bot.settings.usd_per_case is None else "usd_per_case or what it reports"
            say(f"{name} is a bot, and the cap counts {capped}. Its version follows {files}.")
        if members := backtest.forecasters[name].members:
            say(f"{name} makes no call: it is computed from {', '.join(members)}.")
        if reason := backtest.held_back(name):
            say(f"{name} waits: {reason}.")
    if backtest.live:
        return
    bought = backtest.cases.slice(0, int(backtest.cases.num_rows * affordable))
    splits = [getattr(f.strategy, "split", None) for f in backtest.forecasters.values() if f.model]
    if splits and all(splits):
        # Only the held-out events are tested.
        held = [all(split and split.holds_out(e) for split in splits) for e in bought["event_id"].to_pylist()]
        bought = bought.filter(held) if held else bought
    say(planned_effect(backtest.home, bought["case_id"].to_pylist()))


def _figures(expected: CostEstimate, affordable: float, share: float | None, judge: bool) -> list[str]:
    counts = (expected.cases, expected.usage.calls, expected.usage.input_tokens, expected.usage.output_tokens)
    cost = "no price" if expected.cost_usd is None else f"${expected.cost_usd:,.4f}"
    if judge:
        return ["", *(f"{count:,.0f}" for count in counts[1:]), cost, ""]
    # Training is paid for before the first case is answered.
    trained = expected.training.calls / expected.usage.calls if expected.usage.calls else 0
    if share is None:
        share = max(0, affordable - trained) / (1 - trained) if trained < 1 else 0
    bought = int(expected.cases * share) if expected.cost_usd else expected.cases
    return [*(f"{count:,.0f}" for count in counts), cost, f"{bought:,} cases"]
