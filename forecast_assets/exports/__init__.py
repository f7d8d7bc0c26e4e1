"""Takes data out: a view as a file, a standalone database, a backtest pack, and the data dictionary."""
