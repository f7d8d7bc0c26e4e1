"""A run's first result: each forecaster that was edited, against its previous version on the same cases."""

import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa

from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.compare import compare_in, tests_in
from forecast_assets.evaluation.lead import Lead
from forecast_assets.evaluation.result_filter import ResultFilter, Sample
from forecast_assets.evaluation.results import Results, loss_of, questions_of
from forecast_assets.forecasters.names import PREVIOUS
from forecast_assets.home import Home
from forecast_assets.report.headline import lead_in_words
from forecast_assets.store.schema import Row
from forecast_assets.strategies.baselines import BASELINES

# A sweep whose shared prompt was edited has hundreds of new versions.
MOST_EDITS = 5


@dataclass(frozen=True)
class Edit:
    """`pair` is a row like those of `compare`, or None if the two versions share no scored case in the sample."""

    current: Row
    previous: Row
    sample: Sample
    pair: Row | None


def edits(home: Home, names: Collection[str], cases: pa.Table, split: str | None) -> list[Edit]:
    """For those of the named forecasters that have a previous version."""
    rows = home.store.rows(
        """
        FROM forecaster_versions WHERE list_contains($names::VARCHAR[], forecaster) AND (current OR previous)
        QUALIFY count(*) OVER (PARTITION BY forecaster) = 2 ORDER BY forecaster, previous
        """,
        {"names": [name for name in names if name not in BASELINES]},
    )
    found = []
    for current, previous in list(zip(rows[::2], rows[1::2], strict=True))[:MOST_EDITS]:
        name, earlier = current["forecaster"], f"{current['forecaster']}@{PREVIOUS}"
        # The previous version has seen the test only if it was run on it, so it is not named here.
        sample = ResultFilter(None, split, (name,)).applied(home, "backtest", baselines=False).within(cases)
        sample, pair = replace(sample, versions={name: current, earlier: previous}), None
        with suppress(ForecastError):
            pair = compare_in(home, sample, name, earlier)
        found.append(Edit(current, previous, sample, pair))
    return found


def edit_in_words(home: Home, edit: Edit) -> Iterator[str]:
    """The first paragraph is the answer."""
    name, label = edit.current["forecaster"], "SYNTHETIC: " * home.synthetic + edit.sample.label
    opening = f"{label}{name}{_label(edit.current)} against @previous{_label(edit.previous)}"
    if edit.pair is None:
        strategy = edit.current["model"] and shlex.quote(f"{edit.current['strategy']}@{PREVIOUS}")
        remedy = f" To ask the previous version too, add --strategy {strategy}." if strategy else ""
        yield f"{opening}: they share no scored case in this run.{remedy}"
        return
    results = Results(home, sample=edit.sample)
    pairs = tests_in(edit.pair)
    for pair in pairs:
        cases = f"{pair['n']:,} cases" + f" of {questions_of(pair)}" * (len(pairs) > 1 or "question_type" in pair)
        yield (
            f"{opening if pair is edit.pair else 'Besides'}: {loss_of(pair)} went from {pair['brier_b']:.4f} to "
            f"{pair['brier_a']:.4f} on the same {cases}. "
            f"The new version's lead is {lead_in_words(results, Lead(name, pair))}."
        )
    if edit.pair["family_size"] > 1:
        yield f"That allows for {edit.pair['family_size']:,} tries on this test."
    if edit.pair["caveat"]:
        yield f"Take care: {edit.pair['caveat']}."
    if not edit.sample.cut and edit.pair["difference"] < 0:
        yield "If you edited it after seeing these cases, that flatters it. Tune with --split dev, then --split test."


def _label(version: Row) -> str:
    return f' ("{version["label"]}")' if version["label"] else f" ({version['version']})"
