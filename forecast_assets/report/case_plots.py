"""The plots of one case. Every type of question is put on one scale from 0 to 1, so that one plot over time does."""

from collections.abc import Iterable, Sequence

from forecast_assets.forecasters.names import shown_name
from forecast_assets.questions.columns import market_of
from forecast_assets.questions.distributions import position_of
from forecast_assets.report.case_details import CaseDetails
from forecast_assets.report.case_text import cut_short
from forecast_assets.report.plots.canvas import Plot
from forecast_assets.report.plots.distributions import options_plot, range_plot
from forecast_assets.report.plots.price_history import Mark, MarketMarks, price_history_plot
from forecast_assets.store.schema import Row
from forecast_assets.strategies.baselines import BASELINES

# Where a median or an outcome beyond the range is drawn.
_BELOW, _ABOVE = -0.05, 1.05


class CaseScale:
    """A height for each answer: the chance of YES, the chance of one option, or a median's place in the range."""

    def __init__(self, case: Row, forecasts: Sequence[Row]) -> None:
        self.case, self.market = case, market_of(case)
        self.option = _followed_option(case, forecasts) if self.market.options else None
        self.has_range = case["question_type"] in ("numeric", "date")

    def height(self, row: Row) -> float | None:
        """Of a forecast or a quote. None if it has no answer, or one to other options or another range."""
        if row["answer_form"] is None:
            return row.get("probability", row.get("price"))
        answer = row.get("probabilities") or row.get("cdf") or row.get("crowd")
        if not answer or row["answer_form"] != self.case["answer_form"]:
            return None
        if self.option is not None:
            return answer[self.market.options.index(self.option)]
        middle = position_of(answer, 0.5)
        return middle if middle is not None else _BELOW if answer[0] > 0.5 else _ABOVE

    def written(self, height: float) -> str:
        if not self.has_range:
            # More digits near the ends, where rounding would turn a near-certainty into a certainty.
            return f"{round(100 * height, 0 if 0.01 <= height <= 0.99 else 4):g}%"
        value = self.market.written(self.market.scale.value(min(max(height, 0), 1)), digits=3).removesuffix(" UTC")
        return f"< {value}" if height < 0 else f"> {value}" if height > 1 else value

    @property
    def measure(self) -> str:
        if self.has_range:
            return f"median ({self.market.unit})" if self.market.unit else "median"
        return "chance of YES" if self.option is None else f"chance of “{cut_short(self.option, 60)}”"

    @property
    def outcome(self) -> float | None:
        if not self.has_range:
            return (
                self.case["outcome"]
                if self.option is None
                else 1
                if self.option == self.case["outcome_option"]
                else None
            )
        position = self.case["position"]
        return None if position is None else _BELOW if position < 0 else _ABOVE if position > 1 else position


def over_time(details: CaseDetails, scale: CaseScale) -> list[Plot]:
    """The price or the crowd, the forecasts on every case of the market, and the outcome. None if all are missing."""

    def marks(rows: Iterable[Row], when: str) -> list[Mark]:
        return [(row[when], height) for row in rows if (height := scale.height(row)) is not None]

    case, name = details.case, details.version and shown_name(details.version)
    # The options of an exclusive event are markets, each with its own price.
    market_id = dict(zip(scale.market.options, case["option_markets"] or (), strict=False)).get(scale.option or "")
    quotes = details.quotes(market_id or case["market_id"])
    others = (
        row for row in details.market_answers if row["current"] and not row["hidden"] and row["kind"] not in BASELINES
    )
    settled_at = case["resolved_at"] or case["close_at"]
    found = MarketMarks(
        as_of=case["as_of"],
        market_label="Price" if market_id or case["question_type"] == "binary" else "Crowd",
        tick=scale.written,
        quotes=marks((quote for quote in quotes if not quote["flag"]), "quoted_at"),
        doubtful=marks((quote for quote in quotes if quote["flag"]), "quoted_at"),
        forecasts=marks((row for row in others if row["name"] != name), "as_of"),
        chosen=marks((row for row in details.market_answers if row["name"] == name), "as_of"),
        outcome=[] if scale.outcome is None or not settled_at else [(settled_at, scale.outcome)],
    )
    if not (found.quotes or found.doubtful or found.forecasts or found.chosen):
        return []
    notes = ["Forecasts on this case are on the dashed line. Baselines are not drawn."]
    if found.outcome and not case["resolved_at"]:
        notes.append("When it settled is not known, so the outcome is drawn at the scheduled close.")
    return [price_history_plot(f"The {scale.measure} over time", found, " ".join(notes))]


def whole_answer(case: Row, forecast: Row) -> list[Plot]:
    """A forecast's options or distribution against the outcome, once there is one."""
    if forecast["answer_form"] is None or forecast["answer_form"] != case["answer_form"]:
        return []
    market, title = market_of(case), "Its whole answer"
    if forecast["probabilities"] and case["outcome_option"]:
        caption = "Ticks are the crowd." if market.crowd else ""
        return [options_plot(title, market, forecast["probabilities"], case["outcome_option"], caption)]
    if forecast["cdf"] and case["position"] is not None:
        caption = "Bars are the chance of each fortieth of the range" + (
            ", and the line is the crowd's." if market.crowd else "."
        )
        return [range_plot(title, market, forecast["cdf"], case["position"], caption)]
    return []


def _followed_option(case: Row, forecasts: Sequence[Row]) -> str:
    """The one that came true, or else the favourite."""
    if case["outcome_option"] in case["options"]:
        return case["outcome_option"]
    answers = [row["probabilities"] for row in forecasts if row["answer_form"] == case["answer_form"]]
    shares = case["crowd"] or [sum(column) for column in zip(*filter(None, answers), strict=True)] or [1]
    return case["options"][shares.index(max(shares))]
