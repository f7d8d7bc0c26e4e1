"""Scores and leaderboards for choice, numeric and date questions. Tests and ranks are those of binary questions."""
