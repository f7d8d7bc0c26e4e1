"""The leaderboard, the Index, and what accuracy costs."""

from collections.abc import Iterator

from forecast_assets.evaluation.caveats import counted, leaderboard_notes
from forecast_assets.rendering.blocks import (
    Block,
    Field,
    Heading,
    Notes,
    PageSection,
    Plots,
    Row,
    count,
    dollars,
    figure,
    grouped,
    interval,
    signed,
    table,
    text,
)
from forecast_assets.rendering.canvas import Plot
from forecast_assets.rendering.charts import Plane, Point, cost_plot
from forecast_assets.rendering.intervals import Estimate, Scale, Tone, interval_plot
from forecast_assets.report.results import MARKET, PublishedResults, price_age

MOST_GROUPS = 6
_SIZE = (count("Cases", "n"), count("Events", "events"))
_OTHER_SCORES = (
    *(figure("Log score", "log_score"), figure("Brier by event", "event_brier")),
    *(figure("Class-balanced Brier", "balanced_brier"), figure("ECE", "ece")),
    *(figure(name.title(), f"murphy_{name}") for name in ("reliability", "resolution", "uncertainty")),
    *(figure("Incoherence", "incoherence"), figure("Average return", "average_return", ".3f")),
    *(text("Return paid at", "return_basis"), text("Version", "version")),
)


def named(results: PublishedResults) -> Field:
    return "Forecaster", lambda row: results.label(row["forecaster"])


def leaderboard(results: PublishedResults) -> PageSection:
    fields = (
        *(named(results), count("Rank", "rank"), signed("Skill", "skill"), interval(results.confidence, "skill_")),
        count("Priced cases", "priced_n"),
        *(*_SIZE, count("Failed", "failed"), figure("Brier", "brier"), ("Cost", lambda row: dollars(row["cost_usd"]))),
    )
    plot = skill_plot(results)
    blocks: list[Block] = [
        f"On {results.cases}. Cases weigh equally.",
        Plots([plot] if plot else []),
        table("Leaderboard", results.board, fields),
        Notes(list(leaderboard_notes(results.board))),
        table("Other scores", results.scored, (named(results), *_OTHER_SCORES), folded=True),
        *_index(results),
    ]
    return PageSection("leaderboard", "Leaderboard", blocks)


def skill_plot(results: PublishedResults) -> Plot | None:
    estimates = [
        Estimate(_ranked(results, row), row["skill"], row["skill_low"], row["skill_high"], _tone(results, row))
        for row in results.board
        if row["skill"] is not None
    ]
    if not estimates:
        return None
    legend: dict[Tone, str] = {
        "better": "beats the market",
        "worse": "worse than the market",
        "plain": "undecided",
        "weak": "not ranked",
    }
    caption = (
        f"Bars are {results.confidence} clustered intervals, each on that forecaster's own priced cases. "
        f"Markers give the verdict after Holm's correction, so a bar can miss zero and be undecided. "
        f"{price_age(results.board)}"
    )
    scale = Scale("Skill: the market's Brier minus the forecaster's. Right is better.", legend=legend)
    return interval_plot("Skill against the market", estimates, scale, caption)


def index_plots(results: PublishedResults, rows: list[Row]) -> list[Plot]:
    """One plot for each group of `adjusted_scores`."""
    scale = Scale("Difficulty-adjusted Brier. Left is better, and the line is a coin.", reference=0.25, style=".3f")
    return [
        interval_plot(f"Adjusted Brier in the group “{group}”", [_adjusted(results, r) for r in members], scale)
        for group, members in grouped(rows, "index_group").items()
    ]


def unpriced_scores(results: PublishedResults) -> list[Row]:
    return results.home.store.rows("""
        SELECT * FROM adjusted_scores WHERE index_group LIKE 'unpriced%'
        ORDER BY length(index_group), index_group, index_rank NULLS LAST, brier_index DESC, forecaster
    """)


def cost(results: PublishedResults) -> PageSection:
    paid = _paid(results)
    plot = accuracy_for_cost(results, paid)
    if not plot:
        return PageSection("cost", "Cost against accuracy", ["No scored forecaster has paid for a model call."])
    fields = (
        ("Forecaster", lambda row: f"{results.letters[row['forecaster']]} · {results.label(row['forecaster'])}"),
        ("Per 1,000 forecasts", lambda row: dollars(row["per_thousand"])),
        ("In all", lambda row: dollars(row["cost_usd"])),
        *(signed("Skill", "skill"), interval(results.confidence, "skill_")),
        *(figure("Adjusted Brier", "adjusted_brier"), text("Its group", "index_group")),
    )
    reading = f"Bars are {results.confidence} intervals, and hollow points are not ranked. {price_age(paid)}"
    note = (
        "The cost is that of the forecasts' own calls, without snapshots or the training of prompts. Baselines, "
        "imports, ensembles of stored forecasts and models with no price have none, and are left out."
    )
    blocks: list[Block] = [reading, Plots([plot]), table("Costs", paid, fields), Notes([note])]
    return PageSection("cost", "Cost against accuracy", blocks)


def accuracy_for_cost(results: PublishedResults, paid: list[Row]) -> Plot | None:
    """Skill against cost. With no prices, adjusted Brier within the group that holds most of the forecasters."""
    x_label, columns = "US dollars per 1,000 forecasts", ("skill", "skill_low", "skill_high", "rank")
    plane, rows = Plane(x_label, "Skill. Up is better.", 0), [row for row in paid if row["skill"] is not None]
    if not rows:
        groups = grouped((row for row in paid if row["index_group"]), "index_group")
        plane, rows = Plane(x_label, "Adjusted Brier. Down is better."), max(groups.values(), key=len, default=[])
        columns = ("adjusted_brier", "adjusted_low", "adjusted_high", "index_rank")
    value, low, high, rank = columns
    points = [
        Point(r["per_thousand"], r[value], r[low], r[high], weak=not r[rank], label=results.letters[r["forecaster"]])
        for r in rows
    ]
    return cost_plot("Accuracy and what it costs", points, plane) if points else None


def _paid(results: PublishedResults) -> list[Row]:
    paid = [row for row in results.scored if row["cost_usd"]]
    if not paid:
        return []
    # Per forecast, since the total grows with the number of cases that a forecaster happened to be given.
    means = results.home.store.rows("SELECT forecaster, avg(cost_usd) AS cost FROM forecasts GROUP BY ALL")
    each = {row["forecaster"]: row["cost"] for row in means}
    return [row | {"per_thousand": 1000 * each[row["forecaster"]]} for row in paid if each.get(row["forecaster"])]


def _index(results: PublishedResults) -> Iterator[Block]:
    if not (rows := unpriced_scores(results)):
        return
    yield Heading("Cases without a price")
    yield (
        "Skill says nothing about these. The adjusted Brier takes out each case's difficulty, so that forecasters who "
        "answered different cases can be ranked, and the Index puts it on a scale where 100 is perfect and 50 is a "
        f"coin. Compare only within a group. Bars are {results.confidence} bootstrap intervals, and hollow points are "
        "not ranked."
    )
    plots = index_plots(results, rows)
    yield Plots(plots[:MOST_GROUPS])
    if len(plots) > MOST_GROUPS:
        yield Notes([f"The table has {counted(len(plots) - MOST_GROUPS, 'more group')}."])
    fields = (
        *(named(results), text("Group", "index_group"), count("Rank", "index_rank")),
        *(figure("Index", "brier_index", ".1f"), figure("Adjusted Brier", "adjusted_brier")),
        *(interval(results.confidence, "adjusted_", ".4f"), *_SIZE),
        ("Note", lambda row: "negative, and shown as 0" if row["adjusted_floored"] else ""),
    )
    yield table("The Index", rows, fields, folded=True)


def _adjusted(results: PublishedResults, row: Row) -> Estimate:
    tone: Tone = "plain" if row["index_rank"] else "weak"
    label = results.label(row["forecaster"])
    return Estimate(label, row["adjusted_brier"], row["adjusted_low"], row["adjusted_high"], tone)


def _ranked(results: PublishedResults, row: Row) -> str:
    place = f"{row['rank']}. " if row["rank"] else ""
    return f"{place}{results.label(row['forecaster'])} · {counted(row['priced_events'], 'event')}"


def _tone(results: PublishedResults, row: Row) -> Tone:
    if row["forecaster"] == MARKET:
        return "reference"
    if not row["rank"]:
        return "weak"
    winner = results.winner(row["forecaster"], MARKET)
    return "plain" if not winner else "worse" if winner == MARKET else "better"
