"""Strategy names that carry options, such as `conversation[agents=5,rounds=2]`."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from forecast_assets.errors import ForecastError

# `/` follows a model, `@` precedes a version, and Dagster keeps `|` and `...` out of partition keys.
PLAIN_NAME = re.compile(r"(?!.*\.\.\.)[^\[\]/|@\x00-\x1f]+")


def parse(name: str) -> tuple[str, dict[str, str]]:
    """The plain name, and the options in its brackets, as text."""
    parts = re.fullmatch(rf"({PLAIN_NAME.pattern})(?:\[([^\[\]]*)\])?", name)
    pairs = [pair.partition("=") for pair in parts[2].split(",")] if parts and parts[2] is not None else []
    options = {key.strip(): unquote(value.strip()) for key, equals, value in pairs if equals}
    if not parts or len(options) < len(pairs):
        raise ForecastError(
            f"`{name}` is not a strategy's name. Write NAME or NAME[option=value,option=value], "
            "with each option once and no / | or @ in NAME."
        )
    return parts[1], options


def spelled(base: str, options: Mapping[str, object]) -> str:
    """The canonical spelling of a name, so that one strategy cannot become two forecasters."""
    pairs = ",".join(f"{key}={quote(as_text(options[key]), safe='/+:')}" for key in sorted(options))
    return f"{base}[{pairs.replace('...', '%2E%2E%2E')}]" if options else base


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def model_and_strategy(forecaster: str) -> tuple[str | None, str]:
    """Splits a forecaster's name into model and strategy. A slash within brackets belongs to an option."""
    model, slash, strategy = forecaster.partition("/")
    return (model, strategy) if slash and "[" not in model else (None, forecaster)


def without_version(name: str) -> tuple[str, str | None]:
    """Splits name@version. An @ within brackets belongs to an option."""
    parts = re.fullmatch(r"([^\[@]*(?:\[[^\]]*\])?)@(.*)", name, re.DOTALL)
    return (parts[1], parts[2]) if parts else (name, None)
