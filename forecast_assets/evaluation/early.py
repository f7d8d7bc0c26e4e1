"""The early read: pairs of models scored against later prices, while their outcomes are still to come.

It sets no winner and no rank, and is no look. docs/statistics.md has the method.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import orjson
import pyarrow.compute as pc

from forecast_assets.evaluation.paired import ahead, holm
from forecast_assets.evaluation.pairs import Pair, shared_answers
from forecast_assets.evaluation.panel import ROLES, Entrant, Panel
from forecast_assets.evaluation.provenance import with_members
from forecast_assets.evaluation.question_types import Answers, BinaryCases, Cases
from forecast_assets.home import Home
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.results import MARKET
from forecast_assets.strategies.baselines import BASELINES
from forecast_assets.strategies.registry import KINDS

# A sweep has tens of thousands of pairs. `forecast compare` reads any one.
MOST_MODELS = 20
# What tells a forecaster that follows the price from one that has its own view. Near 0 and 1, everyone agrees.
_OPEN_RANGE, _FOLLOWS_WITHIN, _FEWEST_TO_TELL = (0.1, 0.9), 0.1, 10
_TESTED = ("n", "events", "dates", "distinct_dates", "difference", "low", "high", "p_value")


def early_comparisons(home: Home, panel: Panel) -> list[Row]:
    """The rows of `early_comparisons`: one for each pair of models that later prices say more about than outcomes."""
    cases, settings = panel.cases, home.settings.evaluation
    if not isinstance(cases, BinaryCases) or len(models := _models(home, panel)) < 2:
        return []
    later = _later_prices(home, panel)
    answers = {model.name: _against(later, model) for model in models}
    pairs = []
    for a, b in combinations(models, 2):
        of_a, of_b = shared_answers(answers[a.name], answers[b.name])
        wanted = _without_selection(cases, of_a.at, ~np.isnan(later))
        if not cases.counted[of_a.at[wanted]].all() and (pair := Pair.of(a, b, of_a[wanted], of_b[wanted], settings)):
            pairs.append((pair, int(cases.counted[of_a.at[wanted]].sum())))
    corrected = holm([pair.test.deciding_p() for pair, _ in pairs])
    return [
        {"a": pair.a.name, "b": pair.b.name, **{name: getattr(pair.test, name) for name in _TESTED}}
        | {"scored_n": scored, "brier_a": pair.loss_a, "brier_b": pair.loss_b, "provisional": True}
        | {"leans_to": ahead(pair.a.name, pair.b.name, pair.test, p, settings), "caveat": pair.caveat}
        for (pair, scored), p in zip(pairs, corrected, strict=True)
    ]


def knows_the_price(home: Home, entrant: Entrant) -> bool:
    """Whether it is the market, is blended with it, was shown it, or answers as if it had been.

    A later price resembles the first, so whoever repeats that would lead whether or not it is right.
    """
    given = set(map(_given_the_price, with_members(home.store, entrant.about)))
    return True in given or (None in given and _follows_the_price(entrant))


def _given_the_price(version: Row) -> bool | None:
    """None for a user's import, function or template, which can use the price without saying so."""
    options = orjson.loads(version.get("options") or "{}")
    if version["kind"] in ("bot", "mcp"):
        return not options.get("hide_price")
    # A benchmark hands its entrants the price with each question.
    if version["kind"] == "imported" and version["verified"]:
        return True
    if version["kind"] == MARKET or options.get("show_price") or options.get("market_weight"):
        return True
    built_in = version["kind"] in (*KINDS, *BASELINES, "adjusted")
    return False if built_in and not (options.get("templates") or options.get("prompt")) else None


def _follows_the_price(entrant: Entrant) -> bool:
    answers = _all_answers(entrant)
    price = answers.cases.price[answers.at]
    gaps = np.abs(answers.probability - price)[(price >= _OPEN_RANGE[0]) & (price <= _OPEN_RANGE[1])]
    return len(gaps) >= _FEWEST_TO_TELL and bool(np.median(gaps) <= _FOLLOWS_WITHIN)


def _models(home: Home, panel: Panel) -> list[Entrant]:
    """In order of name. Of many, the user's own and those with the most to wait for, which says nothing of scores."""
    waiting = {
        entrant.name: int((panel.cases.priced & ~panel.cases.counted)[_all_answers(entrant).at].sum())
        for entrant in panel.entrants
        if entrant.role != "baseline" and (len(entrant.early) or entrant.pending)
    }
    models = [own for own in panel.entrants if waiting.get(own.name) and not knows_the_price(home, own)]
    models.sort(key=lambda model: (ROLES.index(model.role), -waiting[model.name]))
    return sorted(models[:MOST_MODELS], key=lambda model: model.name)


def _all_answers(entrant: Entrant) -> Answers:
    """Scored, early and pending ones. They have no loss."""
    parts: Sequence[Answers] = [part for part in (entrant.scored, entrant.early, entrant.pending) if part is not None]
    at, first = np.unique(np.concatenate([part.at for part in parts]), return_index=True)
    return Answers(entrant.scored.cases, at, np.concatenate([part.probability for part in parts])[first], {})


def _later_prices(home: Home, panel: Panel) -> np.ndarray:
    """Per case, with NaN for one that has none or was not chosen."""
    found = home.store.remembered("SELECT case_id, later_price FROM later_prices")
    later = found["later_price"].take(pc.index_in(panel.case_ids, found["case_id"].combine_chunks())).to_numpy()
    return np.where(panel.cases.eligible | panel.cases.pending, later, np.nan)


def _against(later: np.ndarray, entrant: Entrant) -> Answers:
    answers = _all_answers(entrant).where(~np.isnan(later))
    return replace(answers, scores={"loss": (answers.probability - later[answers.at]) ** 2})


def _without_selection(cases: Cases, shared: np.ndarray, readable: np.ndarray) -> np.ndarray:
    """A mask over the shared cases. It keeps a week's unmatured ones only if its pending ones were asked too.

    A backtest asks settled cases unless told otherwise, and those that settle before their close are mostly YES.
    """

    def share_answered(kind: np.ndarray) -> np.ndarray:
        weeks = cases.week.max() + 1
        given, there = np.bincount(cases.week[shared], kind[shared], weeks), np.bincount(cases.week, kind & readable)
        return np.divide(given, there, out=np.ones(weeks), where=there > 0)

    settled, pending = (share_answered(~cases.matured & kind) for kind in (cases.eligible, cases.pending))
    settled_early = np.bincount(cases.week[shared], (~cases.matured & cases.eligible)[shared], len(settled)) > 0
    return cases.matured[shared] | (~settled_early | (2 * pending >= settled))[cases.week[shared]]
