"""The page's opening, and the leaders head to head."""

from collections.abc import Iterator, Sequence
from string import ascii_uppercase

from forecast_assets.evaluation.lead import Lead
from forecast_assets.evaluation.results import RankGroup, Results, featured
from forecast_assets.evaluation.typed.results import typed_results
from forecast_assets.report.blocks import (
    Block,
    Field,
    Heading,
    MacroBlock,
    Notes,
    PageSection,
    chance,
    count,
    figure,
    number,
    signed,
    span,
    table,
    text,
)
from forecast_assets.report.caveats import caveats, tests_used
from forecast_assets.store.schema import Row

MOST_IN_MATRIX = 12


def verdicts(results: Results, headline: Sequence[str]) -> PageSection:
    blocks: list[Block] = [MacroBlock("headline", headline[0]), *headline[1:]]
    if results.scored:
        terms = (
            "The Brier score is the squared error of a probability: 0 is perfect, and always saying 50% gets 0.25. A "
            f"lead is the other's Brier minus this forecaster's, so positive is better. Scores are on {results.cases}. "
            "Cases weigh equally."
        )
        shown = [row["forecaster"] for group in results.main_groups for row in featured(group.rows)]
        blocks.append(Notes([terms, *tests_used(results, results.groups), *caveats(results, shown)]))
    elif typed_results(results):
        blocks.append("No binary question is scored. Each other type has its own section.")
    elif results.board:
        blocks.append(
            "Forecasts are scored once their markets have settled and closed. The funnel says where they are."
        )
    else:
        blocks.append("Run `forecast quickstart` for a tour, or `forecast backtest` once there are settled cases.")
    return PageSection("verdicts", "Verdicts", blocks)


def head_to_head(results: Results) -> PageSection:
    blocks = [block for group in results.main_groups for block in _matrix(results, group)]
    reading = (
        "A cell is the row's lead over the column, on the cases that both answered. ▲ it is better and ▼ it is worse. "
        "△ and ▽ hold on those dates only. Unmarked cells are undecided, and empty ones were not tested. "
        "`forecast compare A B` tests any pair."
    )
    return PageSection("pairs", "Head to head", [reading, *blocks] if blocks else ["No two forecasters share a case."])


def _matrix(results: Results, group: RankGroup) -> Iterator[Block]:
    names = [row["forecaster"] for row in featured(group.rows, MOST_IN_MATRIX)]
    leads = {name: results.leads(group, name) for name in names}
    tests = [leads[a][b] for place, a in enumerate(names) for b in names[place + 1 :] if b in leads[a]]
    if not tests:
        return
    rows = [
        {"letter": letter, "name": name, "cells": [_cell(leads[name].get(other), name == other) for other in names]}
        for letter, name in zip(ascii_uppercase, names, strict=False)
    ]
    yield Heading(results.title(group))
    yield MacroBlock("matrix", rows)
    yield table("These tests", [_as_row(lead) for lead in tests], _test_fields(results), folded=True)


def _as_row(lead: Lead) -> Row:
    return lead.pair | {"name": lead.name, "other": lead.other, "lead": lead.size, "interval": lead.interval}


def _test_fields(results: Results) -> tuple[Field, ...]:
    return (
        *(text("Forecaster", "name"), text("Against", "other"), signed("Lead", "lead")),
        (f"{results.confidence} interval", lambda row: span(*row["interval"])),
        *(count("Cases", "n"), count("Events", "events"), count("Dates", "distinct_dates"), text("Test", "test")),
        *(count("Pairs corrected for", "family_size"), chance("Corrected p", "p_holm")),
        *(figure("Detectable", "detectable"), text("Verdict", "verdict")),
    )


def _cell(lead: Lead | None, same: bool) -> Row:
    if not lead:
        return {"tone": "same" if same else "", "text": "", "title": ""}
    marks = {"better": "△▲", "worse": "▽▼"}
    mark = marks[lead.direction][lead.established] if lead.direction else ""
    title = f"{lead.name} against {lead.other}, on {lead.sample}: {lead.pair['verdict']}"
    return {"tone": lead.direction or "", "text": mark + number(lead.size, "+z.3f"), "title": title}
