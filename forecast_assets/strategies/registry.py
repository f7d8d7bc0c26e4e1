"""Finds a strategy by its name in the settings."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from forecast_assets.errors import ForecastError
from forecast_assets.settings import FILE_NAME, Settings
from forecast_assets.settings.section import explain, nearest
from forecast_assets.strategies.base import Strategy
from forecast_assets.strategies.direct import Direct
from forecast_assets.strategies.yes_no import YesNo

KINDS: dict[str, type[Strategy]] = {kind.kind: kind for kind in (Direct, YesNo)}

# Names that need no table in the settings.
PRESETS: dict[str, dict[str, Any]] = {
    # Short enough for an embedded model on a laptop.
    "yes-no-brief": {"kind": "yes-no", "detail_chars": 0},
}


def strategy_named(name: str, settings: Settings, folder: Path) -> Strategy:
    """A `[strategies.NAME]` table, a preset, or a bare kind. Template files are relative to `folder`."""
    tables = {kind: {} for kind in KINDS} | PRESETS | settings.strategies
    if name not in tables:
        raise ForecastError(f"There is no strategy `{name}`. {nearest(name, tables)}")
    options = dict(tables[name])
    kind = str(options.pop("kind", name))
    if kind not in KINDS:
        raise ForecastError(f"{FILE_NAME}: strategies.{name}.kind: there is no kind `{kind}`. {nearest(kind, KINDS)}")
    try:
        return KINDS[kind](KINDS[kind].options_type.model_validate(options), folder)
    except ValidationError as error:
        raise ForecastError(f"{FILE_NAME}: {explain(error, 'strategies', name)}") from None
