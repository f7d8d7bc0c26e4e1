"""From scores to verdicts: the leaderboard, paired tests and analyses."""
