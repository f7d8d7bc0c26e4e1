"""`forecast init`."""

from forecast_assets.cli.app import app
from forecast_assets.cli.output import say
from forecast_assets.errors import ForecastError


@app.command()
def init() -> None:
    """Write a commented forecast.toml."""
    from forecast_assets.home import Home
    from forecast_assets.settings import FILE_NAME, Settings, example_settings
    from forecast_assets.store.files import write_whole

    file = Home(settings=Settings()).path / FILE_NAME
    if file.exists():
        raise ForecastError(f"{file} exists already, and was left as it is.")
    write_whole(file, example_settings().encode())
    say(f"Wrote {file}. Add a model to it, then try `forecast backtest --dry-run`.")
