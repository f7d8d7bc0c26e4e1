"""Results as the UI shows them: in the report's own words, and with its plot."""

from base64 import b64encode
from typing import Any

import dagster as dg

from forecast_assets.evaluation.results import RankGroup, Results, featured
from forecast_assets.report.headline import headline
from forecast_assets.utils.safe_text import markdown_table, markdown_text

_HEADERS = ("Rank", "Forecaster", "Could be best", "Against the market", "{loss}", "Events")
_COULD_BE_BEST = {True: "yes", False: "no", None: ""}


def leaderboard_preview(results: Results, with_plot: bool) -> dict[str, Any]:
    """Metadata that leads with the verdict. No interval stands without the verdict that it belongs to."""
    answer, *details = headline(results)
    label = "SYNTHETIC: " * results.home.synthetic
    plot = _plot(results) if with_plot else ""
    tables = (_table(results, group) for group in results.first_groups)
    parts = (f"**{label}{markdown_text(answer)}**", plot, *map(markdown_text, details), *tables)
    return {"verdict": label + answer, "preview": dg.MetadataValue.md("\n\n".join(filter(None, parts)))}


def image(name: str, png: bytes) -> str:
    return f"![The report's {name} plot](data:image/png;base64,{b64encode(png).decode()})"


def _plot(results: Results) -> str:
    from forecast_assets.report.page import Report

    report = Report(results.home, results)
    plot = report.key_plots().get("leaderboard")
    # At the lowest scale, since the run history keeps every one of these.
    return image("leaderboard", report.picture(plot, scale=1)) if plot else ""


def _table(results: Results, group: RankGroup) -> str:
    verdicts = {name: lead.short_verdict for name, lead in results.against_market(group).items()}
    rows = [
        (
            *(row["rank"], name + (" (unfinished)" if results.by_name[name]["unfinished"] else "")),
            *(_COULD_BE_BEST[row["could_be_best"]], verdicts.get(name), row["brier"], row["events"]),
        )
        for row in results.with_unscored(group, featured(group.rows))
        if (name := row["forecaster"])
    ]
    shown = f", {len(rows)} of {len(group.rows):,} forecasters" if len(rows) < len(group.rows) else ""
    headers = [header.format(loss=results.loss) for header in _HEADERS]
    return f"**{results.title(group)}{shown}**\n\n{markdown_table(headers, rows)}"
