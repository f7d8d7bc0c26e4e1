"""Who made each public data set, and under which licence."""

# By the `origin` of the rows that come from it.
CREDITS = {
    "forecastbench": (
        "ForecastBench (Karger et al., ICLR 2025), by the Forecasting Research Institute, "
        "https://github.com/forecastingresearch/forecastbench-datasets, licensed CC BY-SA 4.0."
    ),
    "prophet-arena": (
        "Prophet Arena Subset 1200, by Prophet Arena, from Kalshi's markets, "
        "https://huggingface.co/datasets/prophetarena/Prophet-Arena-Subset-1200, licensed MIT by its dataset card."
    ),
    "wikipedia": (
        "Wikipedia's Current events pages, by Wikipedia's editors, "
        "https://en.wikipedia.org/wiki/Portal:Current_events, licensed CC BY-SA 4.0."
    ),
}
# The same, where there is room for only a few words.
LICENCES = {
    "forecastbench": "By the Forecasting Research Institute, CC BY-SA 4.0.",
    "prophet-arena": "By Prophet Arena, MIT licence.",
}
