"""A stored choice, numeric or date case in words: its form, its outcome and the answers to it."""

from forecast_assets.questions.answers import QUANTILES
from forecast_assets.questions.case import Market
from forecast_assets.store.schema import Row
from forecast_assets.store.typed_columns import market_of
from forecast_assets.strategies.answer_format import quantile_text


def typed_facts(case: Row) -> dict[str, str | None]:
    """From a row of `typed_outcomes`."""
    market = market_of(case)
    crowd = market.crowd and answer_text(case, {"probabilities": market.crowd, "cdf": market.crowd})
    if market.options:
        return {"Options": " | ".join(market.options), "Crowd": crowd or None, "Outcome": outcome_text(market, case)}
    scale = market.scale
    notes = [market.unit, "logarithmic" * (scale.zero_point is not None)]
    notes += [f"open {side}" for side, is_open in (("below", scale.open_lower), ("above", scale.open_upper)) if is_open]
    span = f"{market.written(scale.low)} to {market.written(scale.high)}"
    return {
        "Range": ", ".join(filter(None, (span, *notes))),
        "Crowd": crowd or None,
        "Outcome": outcome_text(market, case),
    }


def answer_text(case: Row, forecast: Row) -> str:
    """The options' probabilities, or quantiles: those that were given, or else those of the CDF."""
    market = market_of(case)
    if forecast.get("answer_form", market.answer_form) != market.answer_form:
        return "an answer to other options, or another range"
    if market.options:
        return " | ".join(f"{name} {p:.3f}" for name, p in zip(market.options, forecast["probabilities"], strict=True))
    if forecast.get("quantiles"):
        values = dict(
            zip(forecast["quantiles"], (market.written(v, 6) for v in forecast["quantile_values"]), strict=True)
        )
    else:
        values = {level: quantile_text(market, forecast["cdf"], level) for level in QUANTILES}
    return " | ".join(f"{100 * level:g}%: {value}" for level, value in values.items())


def outcome_text(market: Market, outcome: Row) -> str | None:
    """From a row of `typed_outcomes`. None while there is none."""
    if outcome["position"] is None:
        return outcome["outcome_option"]
    if outcome["outcome_value"] is not None:
        return f"{market.written(outcome['outcome_value'], 6)} {market.unit}".strip()
    below, date = outcome["position"] < 0, market.question_type == "date"
    side = ("before" if date else "below") if below else ("after" if date else "above")
    return f"{side} {market.written(market.scale.low if below else market.scale.high)} {market.unit}".strip()
