"""ForecastBench's public rounds: real questions, prices and outcomes, and the forecasts that were entered."""
