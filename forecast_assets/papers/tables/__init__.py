"""The tables of experiments and of the papers' analyses."""
