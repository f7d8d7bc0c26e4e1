"""Small helpers that know nothing about forecasting."""
