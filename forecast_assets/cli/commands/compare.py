"""`forecast compare`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.output import say

if TYPE_CHECKING:
    from forecast_assets.evaluation.lead import Lead
    from forecast_assets.evaluation.results import Results


@app.command()
def compare(
    a: Annotated[str, typer.Argument(help="A forecaster, or an earlier version of one as name@version.")],
    b: Annotated[str, typer.Argument(help="The forecaster to test it against.")],
) -> None:
    """Test one pair of forecasters on the cases that both answered."""
    from forecast_assets.cli.leaderboard import paragraph
    from forecast_assets.evaluation.compare import compare as compare_pair
    from forecast_assets.evaluation.headline import what_would_settle
    from forecast_assets.evaluation.lead import Lead
    from forecast_assets.evaluation.results import QUESTIONS, Results

    home = open_home()
    results, pair = Results(home), compare_pair(home, a, b)
    leads = [Lead(a, row) for row in (pair, pair["other_kind"]) if row]
    for lead in leads:
        questions = f"On {QUESTIONS[lead.pair['case_kind']]}: " * (len(leads) > 1)
        paragraph(f"{'SYNTHETIC: ' * home.synthetic}{questions}{lead.pair['verdict']}")
        figures = dict(_figures(results, lead))
        width = max(map(len, figures))
        for label, value in figures.items():
            say(f"  {label:<{width}}  {value}")
        say()
    # An undecided verdict says itself what it lacks.
    notes = [what_would_settle(results, lead) for lead in leads if lead.direction]
    if doubts := dict.fromkeys(doubt for lead in leads for doubt in (lead.pair["caveat"] or "").split("; ") if doubt):
        notes.append(f"Take care: {'; '.join(doubts)}.")
    notes.append(
        f"This is a fixed test of one pair, on {results.cases}. It holds only if you chose the pair and the sample "
        "before seeing the scores."
    )
    for note in filter(None, dict.fromkeys(notes)):
        paragraph(note)


def _figures(results: "Results", lead: "Lead") -> Iterator[tuple[str, str]]:
    pair = lead.pair
    yield "shared", f"{pair['n']:,} cases in {lead.sample}"
    yield f"Brier of {pair['a']}", f"{pair['brier_a']:.4f}"
    yield f"Brier of {pair['b']}", f"{pair['brier_b']:.4f}"
    if pair["price_age_days"] is not None:
        yield "mean age of the price", f"{pair['price_age_days']:.1f} days"
    interval = f"{results.confidence} interval {lead.span}; " if lead.span else ""
    yield f"lead of {lead.name}", f"{lead.size:+z.4f} ({interval}positive is better)"
    if pair["p_value"] is not None:
        p = "under 0.0001" if pair["p_value"] < 0.0001 else f"{pair['p_value']:.4f}"
        yield "p-value", f"{p} (standard error {pair['standard_error']:.4f}, {_ERRORS[pair['clustered_by']]})"
        yield "smallest gap it can detect", f"{pair['detectable']:.4f} with {results.settings.power:.0%} power"
    if pair["cohens_d"] is not None:
        yield "Cohen's d", f"{-pair['cohens_d']:+z.4f}"


_ERRORS = {"event": "clustered by event", "as_of": "clustered by event and week", "floor": "allowing for long shots"}
