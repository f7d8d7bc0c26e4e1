"""The commands that run until they are stopped: `forecast ui` and `forecast worker`. And `forecast address`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from forecast_assets.cli.app import AllowedHosts, Host, Port, app, open_home
from forecast_assets.cli.output import say
from forecast_assets.errors import ForecastError
from forecast_assets.utils.progress import notice

if TYPE_CHECKING:
    from forecast_assets.home import Home


@app.command()
def ui(
    port: Port = 3000,
    host: Host = "127.0.0.1",
    allow_host: AllowedHosts = None,
    definitions: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, resolve_path=True, help="A Python file with your own `defs`."),
    ] = None,
) -> None:
    """Run the daily loop, Dagster's UI and the explorer."""
    from forecast_assets.defs.alerts import settings_problem
    from forecast_assets.defs.days import UI_VARIABLE
    from forecast_assets.defs.instance import dagster_home, open_instance
    from forecast_assets.defs.links import MOUNT
    from forecast_assets.explorer.serving import listen, origin, printable_address
    from forecast_assets.forecasters.roster import offered

    home = open_home(last_good=True)
    with listen(host, port) as listener:
        from forecast_assets.defs.ui.services import run_services

        with open_instance(home) as instance:
            instance.add_dynamic_partitions("forecaster", offered(home))
        notice(_contacts(home))
        # No reason to refuse: a service manager may be restarting it unwatched, and a missed day stays missing.
        if problem := settings_problem(home):
            notice(f"warning: {problem}")
        if os.name != "posix":
            notice("warning: on Windows, Dagster's code servers listen on loopback with no token. Use WSL if shared.")
        notice(f"Open this address for Dagster's UI. The explorer is then under {MOUNT}. Ctrl-C stops both.")
        print(printable_address(home, listener), flush=True)
        os.environ.update(_environment(home, folder := dagster_home(home)) | {UI_VARIABLE: origin(listener)})
        # Dagster puts its working folder on the import path.
        os.chdir(folder)
        run_services(home, listener, [host, *(allow_host or ())], definitions)


@app.command()
def address() -> None:
    """Print the address of a running `ui` or `view` again."""
    from forecast_assets.explorer.serving import running_addresses
    from forecast_assets.home import Home
    from forecast_assets.settings import Settings

    # A mistake in forecast.toml does not stop the UI, and must not lock its user out.
    for line in running_addresses(Home(settings=Settings())):
        say(line)


@app.command()
def worker(
    slots: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Forecasters to run at once.")] = 1,
    name: Annotated[str, typer.Option(help="This worker's name in Dagster's UI.")] = "worker",
) -> None:
    """Run forecasters that the daemon queues in Redis."""
    home = open_home()
    if not home.settings.workers.broker_url:
        raise ForecastError("A worker needs broker_url under [workers] in forecast.toml. See docs/operations.md.")
    if os.name != "posix":
        raise ForecastError("Celery's workers do not run on Windows. Use WSL or a container.")
    from forecast_assets.defs.instance import open_instance, worker_home

    # Every server is checked first, so that a worker that could only fail takes no run.
    open_instance(home).dispose()
    home.ledger.close()
    from forecast_assets.defs.workers.protocol import Broker

    Broker(home.settings.workers.broker_url, home.settings.workers.broker_password_env).require()
    folder = worker_home(home)
    notice("Waiting for runs. Stop the worker with Ctrl-C.")
    command = [sys.executable, "-m", "celery", "--quiet", "--app", "forecast_assets.defs.workers.app", "worker"]
    command += [f"--concurrency={slots}", f"--hostname={name}@%h", "--without-gossip", "--without-mingle"]
    # Celery puts its working folder on the import path. It forks, so it must not inherit this process's connections.
    os.chdir(folder)
    os.execve(sys.executable, command, _environment(home, folder))


def _environment(home: "Home", dagster_home: Path) -> dict[str, str]:
    # Bots watch this process, and stop when it is gone.
    watched = {"FORECAST_COMMAND_PID": str(os.getpid())}
    return os.environ | watched | {"DAGSTER_HOME": str(dagster_home), "FORECAST_HOME": str(home.path)}


def _contacts(home: "Home") -> str:
    def host(url: str) -> str:
        return urlsplit(url).netloc.rpartition("@")[2]

    sources, context = home.settings.sources, home.settings.context
    if not sources.enabled:
        return "No source is enabled, so no exchange will be contacted."
    exchanges = ", ".join(f"{name} ({host(sources.named(name).base_url)})" for name in sources.enabled)
    engine = host(context.search.base_url) if context.search.base_url else "public search engines"
    web = f"Snapshots will search {engine} and read the pages found." if context.enabled else "Snapshots are off."
    return (
        f"Now and every day, capture will contact: {exchanges}. {web}\n"
        f"Unattended model calls may spend ${home.settings.backtest.daily_budget_usd:,.2f} a day."
    )
