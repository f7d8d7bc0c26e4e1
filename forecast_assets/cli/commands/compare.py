"""`forecast compare`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.leaderboard import paragraph
from forecast_assets.cli.output import say
from forecast_assets.evaluation.caveats import confidence, counted, which_cases

if TYPE_CHECKING:
    from forecast_assets.home import Home


@app.command()
def compare(
    a: Annotated[str, typer.Argument(help="A forecaster, or an earlier version of one as name@version.")],
    b: Annotated[str, typer.Argument(help="The forecaster to test it against.")],
) -> None:
    """Test one pair of forecasters on the cases that both answered."""
    from forecast_assets.evaluation.compare import compare as compare_pair

    home = open_home()
    pair = compare_pair(home, a, b)
    say(f"{'SYNTHETIC: ' * home.synthetic}{pair['verdict']}")
    say()
    figures = list(_figures(home, pair))
    width = max(len(label) for label, _ in figures)
    for label, value in figures:
        say(f"  {label:<{width}}  {value}")
    say()
    if pair["caveat"]:
        paragraph(f"Take care: {pair['caveat']}.")
    paragraph(
        f"On {which_cases(home.settings.backtest.include_early)}. Cases weigh equally. The p-value is not corrected "
        "for other pairs or repeated looks, so it holds only if you chose this pair before seeing the scores."
    )


def _figures(home: "Home", pair: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "shared", f"{counted(pair['n'], 'case')} in {counted(pair['events'], 'event')}"
    yield f"Brier of {pair['a']}", f"{pair['brier_a']:.4f}"
    yield f"Brier of {pair['b']}", f"{pair['brier_b']:.4f}"
    if pair["price_age_days"] is not None:
        yield "price's mean age", f"{pair['price_age_days']:.1f} days"
    yield "difference", f"{pair['difference']:+.4f} (negative favours {pair['a']})"
    if pair["p_value"] is not None:
        interval = f"{pair['low']:+.4f} to {pair['high']:+.4f}"
        yield f"{confidence(home)} interval", f"{interval}, clustered by {pair['clustered_by']}"
        yield "standard error", f"{pair['standard_error']:.4f}"
        yield "p-value", "under 0.0001" if pair["p_value"] < 0.0001 else f"{pair['p_value']:.4f}"
        yield "detectable", f"{pair['detectable']:.4f} with {100 * home.settings.evaluation.power:g}% power"
    if pair["cohens_d"] is not None:
        yield "Cohen's d", f"{pair['cohens_d']:+.4f}"
