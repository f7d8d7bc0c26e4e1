"""The analyses of the three papers, made from whichever suitable forecasters are stored."""
