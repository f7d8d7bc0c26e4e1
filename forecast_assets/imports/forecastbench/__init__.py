"""ForecastBench's public rounds: real questions, prices, outcomes and superforecasters' answers."""

ATTRIBUTION = (
    "ForecastBench (Karger et al., ICLR 2025), by the Forecasting Research Institute, "
    "https://github.com/forecastingresearch/forecastbench-datasets, licensed CC BY-SA 4.0."
)
