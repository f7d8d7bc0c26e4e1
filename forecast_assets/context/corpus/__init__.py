"""The documents that forecasters search, each admitted by the time at which it was captured."""
