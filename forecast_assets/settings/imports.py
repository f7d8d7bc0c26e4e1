"""`[imports]`: where imported history comes from."""

import re
from typing import Literal

from pydantic import Field

from forecast_assets.settings.section import Section


class ImportSettings(Section):
    forecastbench_url: str = (
        "https://raw.githubusercontent.com/forecastingresearch/forecastbench-datasets/refs/heads/main/datasets"
    )
    # Relative to the home.
    inbox: str = Field("inbox", pattern=r"[^./\\\s]")
    # Compiled here, since pydantic's own engine takes a twentieth of a second over it at every start.
    inbox_source: str = Field("user", pattern=re.compile(r"\A\w[\w.-]{0,63}\Z"))
    inbox_dates: Literal["day-first", "month-first"] | None = None
    inbox_quiet_seconds: float = Field(10, ge=0)
