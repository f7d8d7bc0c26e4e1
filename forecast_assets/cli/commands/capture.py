"""Recording today: `forecast capture`, `snapshot` and `resolve`, and `status`, which says how that is going."""

from datetime import date, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forecast_assets.cli.app import Budget, Daily, Names, app, do_and_print, open_home, require_one_budget
from forecast_assets.cli.output import print_table, say
from forecast_assets.utils.progress import notice

if TYPE_CHECKING:
    from forecast_assets.home import Home

_SPANS_SHOWN = 5

Sources = Annotated[
    list[str] | None,
    typer.Option(
        "--source", metavar="S", help="kalshi, manifold, polymarket or metaculus, even if disabled. Repeatable."
    ),
]


@app.command()
def capture(sources: Sources = None) -> None:
    """Record today's open markets and their prices."""
    from forecast_assets.api.capture import capture
    from forecast_assets.markets.following import followed_today
    from forecast_assets.markets.health import thin_sources

    def print_done(done: dict[str, Any]) -> None:
        for name, counts in done["sources"].items():
            say(f"{name}: {counts['seen']:,} open markets, {counts['kept']:,} recorded{_set_aside(counts)}.")
        say(
            f"Added {done['markets']:,} new or reworded markets and {done['prices']:,} quotes. "
            f"{len(followed_today(home)):,} followed events get a case at midnight UTC."
        )
        for warning in thin_sources(home):
            notice(f"warning: {warning}.")

    home = open_home(last_good=True)
    do_and_print(lambda: capture(sources or (), home=home), print_done)


@app.command()
def snapshot(
    pipeline: Annotated[Names, typer.Option(help="rag, grounded, news or extractive. Repeat it for several.")] = None,
    budget: Budget = None,
    daily: Daily = False,
) -> None:
    """Freeze what the web says today about the followed events."""
    from forecast_assets.api.capture import snapshot

    def print_done(taken: dict[str, Any]) -> None:
        if taken["events"]:
            added = ", ".join(f"{count:,} {name}" for name, count in taken["added"].items()) or "no"
            say(f"Added {added} snapshots for ${taken['spent_usd']:.2f}.")
            say(f"{taken['covered']:,} of {taken['events']:,} followed events have evidence today.")
        else:
            say("No followed event has a case tonight, so none needs a snapshot. `forecast capture` chooses them.")

    require_one_budget(budget, daily)
    home = open_home(last_good=True)
    do_and_print(lambda: snapshot(pipeline or (), budget_usd=budget, daily=daily, home=home), print_done)


@app.command()
def resolve(sources: Sources = None) -> None:
    """Ask the exchanges which markets have settled.

    Recent settlements are checked again, since an exchange can change them.
    """
    from forecast_assets.api.capture import resolve

    def print_done(done: dict[str, Any]) -> None:
        for name, counts in done["sources"].items():
            gone = max(0, counts["seen"] - counts["kept"] - counts["rejected"])
            unknown = f", {gone:,} no longer there and left as they were" if gone else ""
            say(f"{name}: asked about {counts['seen']:,} markets{unknown}{_set_aside(counts)}.")
        say(f"{done['resolutions']:,} settlements are new or changed.")

    do_and_print(lambda: resolve(sources or (), home=open_home(last_good=True)), print_done)


@app.command()
def status() -> None:
    """Show days captured, markets, errors, spend and disk use."""
    from forecast_assets.markets import health

    home = open_home()
    if home.banner:
        say(home.banner)
    say(f"Archive in {home.path} at {home.now():%Y-%m-%d %H:%M} UTC\n")
    _print_days(home)
    if counts := health.market_counts(home):
        headers = ["source", "markets", "followed", "pending", "settled yes/no", "void or partial"]
        print_table(headers, ([row.pop("source"), *(f"{count:,}" for count in row.values())] for row in counts))
    else:
        say("No markets yet. Try `forecast capture` or `forecast import forecastbench`.")
    say()
    _print_trouble(home)
    today, total = health.spending(home)
    budget = home.settings.backtest.daily_budget_usd
    say(f"Spend: ${today:,.2f} today, ${total:,.2f} in all. The daily loop may spend ${budget:,.2f} a day.")
    if unconfirmed := health.unconfirmed_spending(home):
        say(f"Calls that got no reply may have cost up to ${unconfirmed:,.2f} more: see the view lost_calls.")
    used, yearly = health.disk_use(home)
    projected = f" At this rate capture adds about {_size(yearly)} a year." if yearly else ""
    say(f"Disk: {_size(used)} of records.{projected}")


def _print_days(home: "Home") -> None:
    from forecast_assets.markets.health import coverage

    if not (sources := coverage(home)):
        say("No source is enabled, so nothing is captured.\n")
        return
    print_table(
        ["source", "today", "days complete", "incomplete", "missed"],
        ([days.source, days.today, days.complete, len(days.incomplete), len(days.missed)] for days in sources),
    )
    for days in sources:
        for label, which in (("missed", days.missed), ("is incomplete on", days.incomplete)):
            if which:
                say(f"{days.source} {label} {_spans(which)}")
    say()


def _print_trouble(home: "Home") -> None:
    from forecast_assets.markets.health import last_errors, thin_sources

    errors = last_errors(home)
    say("Last errors:" if errors else "Last errors: none.")
    for row in errors:
        since = " (it has succeeded since)" if row["recovered"] else ""
        say(f"  {row['failed_at']:%Y-%m-%d %H:%M} {row['source']} {row['step']}{since}: {row['error']}")
    for warning in thin_sources(home):
        say(f"Warning: {warning}.")
    if home.settings.live.forecasters:
        from forecast_assets.backtesting.prediction import live_problems, unanswered_today

        for name, lacking in (live_problems(home) | unanswered_today(home)).items():
            say(f"Live forecasts of {name}: {lacking}")
    if rejects := home.store.value("SELECT count(*) FROM rejects"):
        say(f'{rejects:,} unreadable records were set aside: forecast sql "FROM rejects"')


def _spans(days: list[date]) -> str:
    spans: list[list[date]] = []
    for day in days:
        if spans and spans[-1][-1] + timedelta(days=1) == day:
            spans[-1].append(day)
        else:
            spans.append([day])
    shown = [f"{span[0]} to {span[-1]}" if len(span) > 1 else str(span[0]) for span in spans[-_SPANS_SHOWN:]]
    return ", ".join(shown) + (", and earlier days" if len(spans) > _SPANS_SHOWN else "")


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def _set_aside(counts: dict[str, int]) -> str:
    return f", {counts['rejected']:,} unreadable and set aside in `rejects`" if counts["rejected"] else ""
