"""What documents add, and at what cost: no context, the best passages, and an agent, on the same cases."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.papers.analyses.findings import Finding, compared, corrected
from forecast_assets.papers.analyses.study import Setup, StudiedForecaster, Study, shared
from forecast_assets.store.schema import Row
from forecast_assets.utils.grouping import grouped

# A sum that left out unpriced answers would pass for the whole cost.
_COST = """
    SELECT if(count(cost_usd) = count(*), 1000 * avg(cost_usd), NULL) FROM forecast_versions
    SEMI JOIN wanted USING (case_id) WHERE forecaster = ? AND version = ?
"""


def studied(setups: Sequence[Setup]) -> list[Setup]:
    found = [setup for setup in setups if _condition(setup)]
    searching = {setup.model for setup in found if _condition(setup) != "none"}
    return [setup for setup in found if setup.model in searching]


def search_effects(study: Study) -> list[Row]:
    findings: dict[tuple[str, str], Finding] = {}
    for family in _families(study):
        at = shared(*family)
        costs = {subject.name: _cost(study, subject, at) for subject in family}
        for other, one in combinations(family, 2):
            finding = compared(one.on(at), other.on(at), study.settings).labelled(
                model=one.model,
                condition=_condition(one),
                against_condition=_condition(other),
                usd_per_1000=costs[one.name],
                against_usd_per_1000=costs[other.name],
            )
            findings.setdefault((one.name, other.name), finding)
    return corrected(list(findings.values()), study.settings)


def _condition(setup: Setup) -> str | None:
    conditions = {("direct", "none"): "none", ("direct", "corpus"): "passages", ("agent", "none"): "agent"}
    return conditions.get((setup.kind, setup.context))


def _families(study: Study) -> Iterator[list[StudiedForecaster]]:
    """Forecasters that differ only in how they get documents, one of each condition, in order of effort."""
    families = grouped(study.subjects, lambda s: (s.model, s.apart_from("context", "snapshots", "max_steps")))
    for alike in families.values():
        found = grouped(alike, _condition)
        choices = (found.get("none", [])[:1], found.get("passages"), found.get("agent"))
        yield from map(list, product(*filter(None, choices)))


def _cost(study: Study, subject: StudiedForecaster, at: np.ndarray) -> float | None:
    wanted = pa.table({"case_id": pc.take(study.columns["case_id"], at)})
    return study.home.store.value(_COST, [subject.name, subject.about["version"]], wanted=wanted)
