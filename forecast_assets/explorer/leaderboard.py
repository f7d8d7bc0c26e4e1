"""The first page: who forecasts best on the chosen cases."""

from forecast_assets.explorer.controls import Page
from forecast_assets.explorer.visit import Visit
from forecast_assets.report.leaderboard import summary
from forecast_assets.report.results import Results
from forecast_assets.report.use_cases import filtered_results


def leaderboard_page(visit: Visit) -> Page:
    results = filtered_results(visit.home, visit.sample()) if visit.where or visit.split else Results(visit.home)
    return Page("Leaderboard", [visit.filter_form(), *summary(results)])
