"""Dagster's own home: its settings and run history, kept in `.dagster` inside the project's home."""

from pathlib import Path

import dagster as dg
import yaml

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.store.files import write_whole


def shipped(name: str) -> Path:
    """dagster.yaml or workspace.yaml: beside this module in a wheel, and at the top of a checkout."""
    packaged = Path(__file__).with_name(name)
    return packaged if packaged.exists() else Path(__file__).parents[2] / name


def dagster_home(home: Home) -> Path:
    """The folder for DAGSTER_HOME, with its dagster.yaml up to date."""
    config = _read(shipped("dagster.yaml"))
    if (own := home.path / "dagster.yaml").exists():
        config |= _read(own)
    file = home.path / ".dagster" / "dagster.yaml"
    wanted = b"# Generated. To change a setting, put it in a dagster.yaml in the folder above.\n"
    wanted += yaml.safe_dump(config).encode()
    if not file.exists() or file.read_bytes() != wanted:
        write_whole(file, wanted)
    return file.parent


def open_instance(home: Home) -> dg.DagsterInstance:
    return dg.DagsterInstance.from_config(str(dagster_home(home)))


def _read(path: Path) -> dict:
    try:
        return yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise ForecastError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
