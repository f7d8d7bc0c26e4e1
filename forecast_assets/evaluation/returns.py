"""What a forecaster's bets would have paid, after the exchanges' fees."""

import numpy as np

from forecast_assets.evaluation.paired import from_variances
from forecast_assets.evaluation.question_types import Answers
from forecast_assets.evaluation.variance import floor_variances, run_starts, variances
from forecast_assets.settings.backtest import EvaluationSettings
from forecast_assets.store.schema import Row

# A taker pays rate * p * (1 - p) for a contract that costs p. Prophet Arena's markets are Kalshi's.
FEE_RATES = {"kalshi": 0.07, "prophet-arena": 0.07, "polymarket": 0.05}
# Polymarket's rates go by categories that are finer than our domains. Finance has the rate of crypto, its dearest.
POLYMARKET_RATES = {"Finance": 0.07, "Politics": 0.04}


def returns(answers: Answers, settings: EvaluationSettings) -> Row:
    """What a risk-neutral bettor gets back for a stake of 1 per event: at the asks with fees, and at the bare price."""
    cases = answers.cases
    priced = answers.where(cases.priced)
    if not len(priced):
        return {}
    price = cases.price[priced.at]
    at_price = np.array([price, 1 - price])
    asks = np.array([cases.ask[priced.at], 1 - cases.bid[priced.at]])
    quoted = ~np.isnan(asks)
    asked = np.where(quoted, asks, at_price)
    bets = _Bets(priced, asked, _fee_rates(priced, settings))
    low, high = bets.interval(settings)
    return {
        "average_return": bets.average,
        "average_return_low": low,
        "average_return_high": high,
        "return_basis": "asks" if quoted.all() else "mixed" if quoted.any() else "prices",
        "average_return_at_price": _Bets(priced, at_price).average,
    }


def _fee_rates(answers: Answers, settings: EvaluationSettings) -> np.ndarray:
    source, domain = answers.cases.source, answers.cases.domain

    def rate(exchange: str, subject: str) -> float:
        by_subject = POLYMARKET_RATES if exchange == "polymarket" else {}
        return settings.fee_rates.get(exchange, by_subject.get(subject, FEE_RATES.get(exchange, 0.0)))

    rates = np.array([[rate(exchange, subject) for subject in domain.names] for exchange in source.names])
    return rates[source.codes[answers.at], domain.codes[answers.at]]


class _Bets:
    """One bet for each event and as_of, on its best edge before fees. `cost` has two rows: YES, then NO."""

    def __init__(self, answers: Answers, cost: np.ndarray, fee_rate: np.ndarray | float = 0.0) -> None:
        self.answers, self.cost, cases = answers, cost, answers.cases
        starts, self.bet_of = answers.sibling_sets()
        belief = np.array([answers.probability, 1 - answers.probability])
        pays = np.array([answers.outcome, 1 - answers.outcome])
        # A cost of 0 means that nobody is selling.
        offered = cost > 0
        edge = np.divide(belief, cost, out=np.full(cost.shape, -1.0), where=offered)
        best = np.maximum.reduceat(edge.max(axis=0), starts)
        # Equal edges get equally many contracts, so that whoever agrees with the price loses just the fees.
        self.bought = offered & (edge >= (best * (1 - 1e-9))[self.bet_of])
        with_fee = cost + fee_rate * cost * (1 - cost)
        self.paid, won = (np.bincount(self.bet_of, (values * self.bought).sum(axis=0)) for values in (with_fee, pays))
        self.placed = self.paid > 0
        self.at, self.payout = answers.at[starts[self.placed]], won[self.placed] / self.paid[self.placed]
        # Events weigh equally, and so do the bets within one.
        event = np.cumsum(run_starts(cases.event[self.at])) - 1
        self.weight = 1 / np.bincount(event)[event] / (event.max(initial=0) + 1)
        # Not a dot product, for which BLAS would wake its threads: that takes longer than all of the above.
        self.average = float((self.weight * self.payout).sum()) if len(self.at) else None

    def interval(self, settings: EvaluationSettings) -> tuple[float | None, float | None]:
        """That of the paired test, with the bets in place of cases."""
        if self.average is None:
            return None, None
        cases = self.answers.cases
        cell = cases.cells.of_case[self.at]
        starts = np.flatnonzero(run_starts(cell))
        share, influence = (np.add.reduceat(self.weight * part, starts) for part in (1, self.payout - self.average))
        (found,) = variances(cases.cells, cell[starts], share, influence)
        test = from_variances(
            len(cell), self.average, found, self._floor(), cases.days(self.at), None, settings, (0, np.inf)
        )
        return test.low, test.high

    def _floor(self) -> float:
        """The variance if each contract were worth its cost, which counts the long shots that did not come in."""
        contracts = np.zeros(len(self.paid))
        contracts[self.placed] = self.weight / self.paid[self.placed]
        spread = np.sqrt((self.cost * (1 - self.cost)).clip(0)) * self.bought
        terms = contracts[self.bet_of] * (spread[0] - spread[1]) * len(self.bet_of)
        return float(floor_variances(terms, self.answers.cases.market[self.answers.at], np.zeros(1, np.intp))[0])
