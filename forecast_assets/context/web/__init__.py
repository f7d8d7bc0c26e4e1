"""The live web: search, screening, fetching and extraction."""
