"""The command tree, the options that commands share, and the home that every command works in."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from forecast_assets.errors import ForecastError, LeftUndone
from forecast_assets.utils.progress import notice

if TYPE_CHECKING:
    from forecast_assets.home import Home

TASKS = {
    "Get started": "quickstart init doctor sandbox",
    "Get questions and evidence": "import capture snapshot resolve status",
    "Forecast": "backtest predict strategies mcp audit",
    "Read the results": "evaluate compare view report show errors",
    "Improve a prompt": "split versions diff hide",
    "Use the archive": "sql search export verify compact",
    "Run unattended": "ui address worker",
}


class _GroupedByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for task, names in TASKS.items():
            with formatter.section(task):
                room = formatter.width - width - 6
                formatter.write_dl([(n.ljust(width), self.commands[n].get_short_help_str(room)) for n in names.split()])


app = typer.Typer(
    cls=_GroupedByTask,
    help="Which model and strategy forecasts best, and is the difference real?\n\n"
    "Works in FORECAST_HOME, or else the current folder. Start with `forecast quickstart`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
import_app = typer.Typer(help="Bring in history: ForecastBench, your own files, or a pack.", no_args_is_help=True)
app.add_typer(import_app, name="import")

EveryForecaster = Annotated[
    bool, typer.Option("--all", help="List every forecaster, not only the leaders, the baselines and your own.")
]
Where = Annotated[str | None, typer.Option("--where", metavar="SQL", help="A condition on the view `cases`.")]
Side = Annotated[
    str | None,
    typer.Option("--split", metavar="dev|test", help="Only the events to tune on, or those that test your choice."),
]
Forecasters = Annotated[
    list[str] | None,
    typer.Option("--forecaster", metavar="NAME", help="Only this one, or name@version, and the baselines. Repeatable."),
]
Names = list[str] | None
Port = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
AllowedHosts = Annotated[Names, typer.Option(metavar="NAME", help="Another name that browsers may use. Repeatable.")]
Models = Annotated[Names, typer.Option("--model", help="A model's name. Repeat it for several.")]
Bots = Annotated[Names, typer.Option("--bot", help="A bot's name. Repeat it for several.")]
Limit = Annotated[int | None, typer.Option("--limit", min=1, metavar="N", help="Use only N events.")]
Budget = Annotated[
    float | None, typer.Option("--budget", min=0, metavar="USD", help="Spending cap. Default: budget_usd.")
]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Ask again about cases that failed.")]
OnlyPlan = Annotated[bool, typer.Option("--dry-run", help="Show the calls and cost, and make no call.")]
Daily = Annotated[
    bool, typer.Option("--daily", help="Spend under daily_budget_usd, shared by all of today's runs. For cron.")
]


def require_one_budget(budget: float | None, daily: bool) -> None:
    if daily and budget is not None:
        raise ForecastError("--daily spends under daily_budget_usd, so it takes no --budget.")


def open_home(path: Path | None = None, *, only_views: bool = False, last_good: bool = False) -> "Home":
    """The command's home, announced by its banner if it has one. With `only_views` it is not migrated.

    `last_good` is for work that cannot be made up later: if forecast.toml is wrong, it has the settings from before.
    """
    from forecast_assets.api import archive
    from forecast_assets.home import Home

    if last_good:
        from forecast_assets.defs.resources import home_with_last_good_settings

        _ = (home := home_with_last_good_settings()).store
    else:
        home = Home(path) if only_views else archive.open_home(path)
    if home.banner:
        notice(home.banner)
    return home


def do_and_print(work: Callable[[], Any], print_done: Callable[[Any], None]) -> None:
    """Print what the work did, also if it left some undone. The command then fails."""
    try:
        print_done(work())
    except LeftUndone as undone:
        print_done(undone.done)
        raise
