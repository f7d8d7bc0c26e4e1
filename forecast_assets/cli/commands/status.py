"""`forecast status`."""

from datetime import date, timedelta
from typing import TYPE_CHECKING

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.output import print_table, say

if TYPE_CHECKING:
    from forecast_assets.home import Home

_SPANS_SHOWN = 5


@app.command()
def status() -> None:
    """Show days captured, markets, errors, spend and disk use."""
    from forecast_assets.markets import health

    home = open_home()
    say(f"{'SYNTHETIC sandbox' if home.synthetic else 'Archive'} in {home.path} at {home.now():%Y-%m-%d %H:%M} UTC\n")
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
