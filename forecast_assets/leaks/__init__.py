"""The leak audit: finds texts that state a result or quote odds, and results that were due before the close.

`screen.py` and `judges.py` read a text, wherever it came from. `pending.py` finds the stored texts that are unread, and
`run.audit(home)` joins the two. Nothing in this package reads a resolution.
"""
