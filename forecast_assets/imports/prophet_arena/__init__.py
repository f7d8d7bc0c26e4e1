"""Prophet Arena's public subset: Kalshi events of 2025, with the quotes and news summaries of the day."""
