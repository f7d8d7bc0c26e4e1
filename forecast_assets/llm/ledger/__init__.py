"""The database of cached replies and money spent, shared by every process."""

from forecast_assets.llm.ledger.charges import Payment
from forecast_assets.llm.ledger.ledger import DayTotal, LeaseTaken, Ledger

__all__ = ["DayTotal", "LeaseTaken", "Ledger", "Payment"]
