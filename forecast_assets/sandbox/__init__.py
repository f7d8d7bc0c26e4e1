"""Seeded loopback imitations of the exchanges, the web and a model API, for the offline tour and for tests."""
