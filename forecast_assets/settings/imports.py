"""`[imports]`: where imported history comes from."""

import re
from typing import Any, Literal

from pydantic import Field

from forecast_assets.settings.section import Section


class ImportSettings(Section):
    forecastbench_url: str = (
        "https://raw.githubusercontent.com/forecastingresearch/forecastbench-datasets/refs/heads/main/datasets"
    )
    forecast_sets_url: str = (
        "https://www.forecastbench.org/assets/data/processed-forecast-sets/processed_forecast_sets.tar.gz"
    )
    prophet_arena_url: str = (
        "https://huggingface.co/datasets/prophetarena/Prophet-Arena-Subset-1200/resolve/"
        "c94b6f450d7fe3b03688799cce1c8b29838b5d96/subset_data_1200.csv"
    )
    prophet_arena_sha256: str = "1e34a5970e515cd06a2e57a955074561308cb8734c8c5712adb1452b977b3984"
    wikipedia_url: str = "https://en.wikipedia.org/w/api.php"
    wikipedia_gap_seconds: float = Field(0.35, ge=0)
    # Relative to the home.
    inbox: str = Field("inbox", pattern=r"[^./\\\s]")
    # Compiled here, since pydantic's own engine takes a twentieth of a second over it at every start.
    inbox_source: str = Field("user", pattern=re.compile(r"\A\w[\w.-]{0,63}\Z"))
    inbox_dates: Literal["day-first", "month-first"] | None = None
    # By a pattern such as "forecasts/*.csv", the command's flags for the files that match it.
    inbox_options: dict[str, dict[str, Any]] = {}
    inbox_quiet_seconds: float = Field(10, ge=0)
