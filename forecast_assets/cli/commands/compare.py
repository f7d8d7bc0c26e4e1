"""`forecast compare`."""

from typing import Annotated

import typer

from forecast_assets.cli.app import Side, Where, app, open_home
from forecast_assets.cli.output import paragraph, say


@app.command()
def compare(
    a: Annotated[str, typer.Argument(help="A forecaster, or a version of one: name@previous or name@VERSION.")],
    b: Annotated[str, typer.Argument(help="The forecaster to test it against.")],
    where: Where = None,
    split: Side = None,
) -> None:
    """Test one pair of forecasters on the cases that both answered."""
    from forecast_assets.evaluation.compare import compare_in, pair_sample
    from forecast_assets.evaluation.results import Results
    from forecast_assets.report.pair_words import pair_figures, pair_notes, pair_verdicts

    home = open_home()
    sample = pair_sample(home, a, b, where, split)
    results = Results(home, sample=sample)
    verdicts = pair_verdicts(results, compare_in(home, sample, a, b))
    for verdict, lead in verdicts:
        paragraph(verdict)
        figures = dict(pair_figures(results, lead))
        width = max(map(len, figures))
        for label, value in figures.items():
            say(f"  {label:<{width}}  {value}")
        say()
    for note in pair_notes(results, [lead for _, lead in verdicts]):
        paragraph(note)
