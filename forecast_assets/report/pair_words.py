"""The test of one pair in words and figures, for the terminal and for Dagster's UI."""

from collections.abc import Iterator, Sequence

from forecast_assets.evaluation.compare import tests_in
from forecast_assets.evaluation.lead import Lead
from forecast_assets.evaluation.results import Results, loss_of, questions_of
from forecast_assets.report.headline import what_would_settle
from forecast_assets.store.schema import Row

_ERRORS = {
    "event": "clustered by event",
    "as_of": "clustered by event and week",
    "lasting": "allowing for luck that lasts",
    "floor": "allowing for long shots",
}


def pair_verdicts(results: Results, pair: Row) -> list[tuple[str, Lead]]:
    """A verdict for each kind of case that the two share. `pair` is what `compare` returns."""
    leads = [Lead(pair["a"], row) for row in tests_in(pair)]
    named = len(leads) > 1 or "question_type" in pair
    label = "SYNTHETIC: " * results.home.synthetic + (results.sample.label if results.sample else "")
    return [(label + f"On {questions_of(lead.pair)}: " * named + lead.pair["verdict"], lead) for lead in leads]


def pair_figures(results: Results, lead: Lead) -> Iterator[tuple[str, str]]:
    pair = lead.pair
    yield "shared", f"{pair['n']:,} cases in {lead.sample}"
    yield f"{loss_of(pair)} of {pair['a']}", f"{pair['brier_a']:.4f}"
    yield f"{loss_of(pair)} of {pair['b']}", f"{pair['brier_b']:.4f}"
    if pair["price_age_days"] is not None:
        yield "mean age of the price", f"{pair['price_age_days']:.1f} days"
    interval = f"{results.confidence} interval {lead.span}; " if lead.span else ""
    yield f"lead of {lead.name}", f"{lead.size:+z.4f} ({interval}positive is better)"
    if pair["p_value"] is not None:
        p = "under 0.0001" if pair["p_value"] < 0.0001 else f"{pair['p_value']:.4f}"
        yield "p-value", f"{p} (standard error {pair['standard_error']:.4f}, {_ERRORS[pair['clustered_by']]})"
        if pair["family_size"] > 1:
            yield "corrected p-value", f"{pair['p_holm']:.4f}, as one of {pair['family_size']:,} tries on this test"
        yield "smallest gap it can detect", f"{pair['detectable']:.4f} with {results.settings.power:.0%} power"
    if pair["cohens_d"] is not None:
        yield "Cohen's d", f"{-pair['cohens_d']:+z.4f}"


def pair_notes(results: Results, leads: Sequence[Lead]) -> list[str]:
    # An undecided verdict says itself what it lacks.
    notes = [what_would_settle(results, lead) for lead in leads if lead.direction or lead.doubts]
    if doubts := dict.fromkeys(doubt for lead in leads for doubt in (lead.pair["caveat"] or "").split("; ") if doubt):
        notes.append(f"Take care: {'; '.join(doubts)}.")
    notes += results.sample.notes() if results.sample else []
    if not (results.sample and results.sample.cut):
        notes.append(
            f"This is a fixed test of one pair, on {results.cases}. It holds only if you chose the pair and the "
            "sample before seeing the scores."
        )
    return list(filter(None, dict.fromkeys(notes)))
