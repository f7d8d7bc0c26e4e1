"""Settings that need packages beyond the plain install."""

from importlib.util import find_spec

from forecast_assets.errors import ForecastError


def require_scale(setting: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise ForecastError(
            f"{setting} needs the `scale` extra: in a clone, uv sync --extra scale, or pip install '.[scale]'."
        )
