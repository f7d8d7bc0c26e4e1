"""Why a search or a page gave nothing."""

from forecast_assets.utils.retries import TemporaryError


class SearchFailed(TemporaryError):
    """The engine was blocked, down or unreadable. That says nothing about whether there are results."""


class PageDropped(Exception):
    """A page was not read. `reason` is stored with its address, and a `transient` one is worth another try today."""

    def __init__(self, reason: str, transient: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.transient = transient
