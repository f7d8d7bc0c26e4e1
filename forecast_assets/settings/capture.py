"""`[sources.NAME]`, `[capture]` and `[alerts]`: what is recorded each day, and who is told when it fails."""

from collections.abc import Iterable
from typing import Literal, get_args

from pydantic import Field

from forecast_assets.errors import ForecastError
from forecast_assets.settings.section import BaseAddress, Section, WebAddress, nearest

Domain = Literal[
    "Politics",
    "Sports",
    "Entertainment",
    "Science & Technology",
    "Finance",
    "Economics",
    "Climate & Weather",
    "Health",
    "Other",
]
DOMAINS: tuple[Domain, ...] = get_args(Domain)
_GAMMA = "https://gamma-api.polymarket.com"


class SourceSettings(Section):
    enabled: bool = False
    base_url: BaseAddress
    # 0 turns the limit off.
    requests_per_second: float = Field(ge=0)
    timeout_seconds: float = Field(30, gt=0)
    attempts: int = Field(10, ge=1, le=100)
    # The wait before a second attempt. It doubles, up to 80 times this or 30 seconds.
    backoff_seconds: float = Field(0.1, ge=0)
    # Volume has another unit on each exchange, so a source may have its own floors.
    min_volume: float | None = Field(None, ge=0)
    min_traders: int | None = Field(None, ge=0)


class KalshiSettings(SourceSettings):
    base_url: BaseAddress = "https://external-api.kalshi.com/trade-api/v2"
    requests_per_second: float = Field(4, ge=0)


class ManifoldSettings(SourceSettings):
    enabled: bool = True
    base_url: BaseAddress = "https://api.manifold.markets/v0"
    requests_per_second: float = Field(8, ge=0)
    multiple_choice: bool = False


class PolymarketSettings(SourceSettings):
    base_url: BaseAddress = _GAMMA
    # Past prices and past trades are on two other hosts. All three share the one rate limit.
    clob_url: BaseAddress | None = None
    data_url: BaseAddress | None = None
    requests_per_second: float = Field(20, ge=0)

    def for_history(self) -> tuple[SourceSettings, SourceSettings]:
        """The same settings with the CLOB's address, and with the data API's.

        One that is unset follows a changed `base_url`, since whoever changes that does not expect the real hosts.
        """
        real = self.base_url == _GAMMA
        clob = self.clob_url or ("https://clob.polymarket.com" if real else self.base_url)
        data = self.data_url or ("https://data-api.polymarket.com" if real else self.base_url)
        return self.model_copy(update={"base_url": clob}), self.model_copy(update={"base_url": data})


class MetaculusSettings(SourceSettings):
    base_url: BaseAddress = "https://www.metaculus.com/api"
    requests_per_second: float = Field(1, ge=0)
    token_env: str = Field("METACULUS_TOKEN", pattern=r"^[A-Za-z_]\w*$")
    multiple_choice: bool = False
    # Numeric, discrete and date questions.
    numeric: bool = False


class SourcesSettings(Section):
    kalshi: KalshiSettings = KalshiSettings()
    manifold: ManifoldSettings = ManifoldSettings()
    polymarket: PolymarketSettings = PolymarketSettings()
    metaculus: MetaculusSettings = MetaculusSettings()

    @property
    def enabled(self) -> list[str]:
        return [name for name, source in self if source.enabled]

    def named(self, name: str) -> SourceSettings:
        if name not in type(self).model_fields:
            raise ForecastError(f"There is no source `{name}`. {nearest(name, type(self).model_fields)}")
        return getattr(self, name)

    def chosen(self, names: Iterable[str]) -> list[str]:
        """The named sources, enabled or not, or else the enabled ones."""
        return [name for name in dict.fromkeys(names) if self.named(name)] or self.enabled


class Filters(Section):
    """A market passes a filter if its exchange does not report that figure."""

    max_event_markets: int | None = Field(None, ge=1)
    min_volume: float = Field(0, ge=0)
    min_traders: int = Field(0, ge=0)
    domains: tuple[Domain, ...] = DOMAINS
    min_days_to_close: float | None = Field(None, ge=0)
    max_days_to_close: float | None = Field(None, gt=0)


class FollowSettings(Filters):
    max_event_markets: int | None = Field(6, ge=1)
    min_traders: int = Field(5, ge=0)
    max_days_to_close: float | None = Field(90, gt=0)
    # Both counts are per source, so that one source's bad day cannot change another's draw.
    events_per_day: int = Field(20, ge=0)
    max_events: int = Field(500, ge=0)
    cases: Literal["weekly", "daily", "first", "before_close"] = "weekly"
    days_before_close: int = Field(7, ge=1)
    seed: int = 0


class CaptureSettings(Filters):
    follow: FollowSettings = FollowSettings()
    # Where a list has no rules, each market's rules cost a request. Followed markets do not count.
    rules_per_day: int = Field(1000, ge=0)
    recheck_days: int = Field(30, ge=0, le=36_500)
    # 0 keeps them for ever.
    keep_run_logs_days: int = Field(90, ge=0, le=36_500)


class AlertSettings(Section):
    # Such addresses are secrets, so each may come from the environment instead.
    webhook_url: WebAddress | None = None
    webhook_url_env: str = "FORECAST_WEBHOOK_URL"
    heartbeat_url: WebAddress | None = None
    heartbeat_url_env: str = "FORECAST_HEARTBEAT_URL"
