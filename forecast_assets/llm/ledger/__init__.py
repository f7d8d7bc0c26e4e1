"""The database of cached replies and money spent, shared by every process."""

from forecast_assets.llm.ledger.ledger import DayTotal, Ledger, Payment

__all__ = ["DayTotal", "Ledger", "Payment"]
