"""The leak audit: finds snapshots that state a result or quote odds, and results that were due before the close.

Nothing in this package reads a resolution. `run.audit(home)` is the entry point.
"""
