"""Backtest LLM forecasters on frozen prediction markets, and find out whose lead is real."""

import lazy_loader

# The names in __init__.pyi, imported on first use, since the command starts here too and must answer `--help` at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
