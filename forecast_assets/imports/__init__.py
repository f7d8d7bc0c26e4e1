"""History from elsewhere: ForecastBench and users' own files."""
