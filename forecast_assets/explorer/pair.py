"""Two forecasters or versions: the verdict, where their answers part, and the cases that make up the gap."""

from collections.abc import Iterator

import numpy as np

from forecast_assets.evaluation.compare import compare_in, tests_in
from forecast_assets.evaluation.panel import Panel
from forecast_assets.evaluation.question_types import Answers
from forecast_assets.evaluation.rank_groups import PRICED, UNPRICED, case_kinds
from forecast_assets.evaluation.version_history import diff_versions
from forecast_assets.explorer.addresses import FILTERS, PAIR
from forecast_assets.explorer.answers import NamedAnswers, outcome, said
from forecast_assets.explorer.controls import ExplorerPage, Form, Input, Notice, Part, Tabs
from forecast_assets.explorer.reading import of_type
from forecast_assets.explorer.visit import Visit
from forecast_assets.forecasters.names import shown_name
from forecast_assets.report.blocks import (
    Block,
    Columns,
    Diff,
    Facts,
    Folded,
    Heading,
    Headline,
    Links,
    Plots,
    Quotation,
    case_link,
    forecaster_link,
    percent,
)
from forecast_assets.report.case_text import cut_short
from forecast_assets.report.costliest import compared_cases, scored_answers, share_of_loss, within, worst_first
from forecast_assets.report.early import early_pair
from forecast_assets.report.pairs import pair_in_full
from forecast_assets.report.patterns import loss_patterns
from forecast_assets.report.plots.canvas import Plot
from forecast_assets.report.plots.charts import Plane, agreement_plot
from forecast_assets.report.results import TYPES, questions_of
from forecast_assets.report.verdicts import called
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.results import MARKET
from forecast_assets.strategies.baselines import BASELINES
from forecast_assets.utils.phrases import counted

_CASES = 10
_LONGEST_QUESTION, _LONGEST_REASONING = 300, 1200
_PLOTTED = {
    "binary": "The probability that each gave to YES.",
    "choice": "The probability that each gave to the option that came true.",
    "numeric": "Each one's median, on a scale where the question's range runs from 0 to 1.",
}


def pair_page(visit: Visit) -> ExplorerPage:
    given = [name for side in ("a", "b") if (name := visit.text(side))]
    versions = visit.versions(*given)
    names = list(dict.fromkeys(map(shown_name, versions)))
    if len(names) < 2:
        return ExplorerPage("Compare", list(_choice(visit, names, same=len(given) == 2)))
    a, b = names
    answers = NamedAnswers(visit, a, b)
    parts: list[Part] = [
        *_verdict(answers, a, b),
        Links([forecaster_link(a), forecaster_link(b)]),
        visit.filter_form(*_menus(visit, names), button="Compare", folded_under="Change the pair, or filter the cases"),
        *_difference(visit, versions),
        *answers.type_tabs(),
        *visit.withheld_notice("the plot and the cases below"),
    ]
    if answers.shown and (kinds := _shared_by_kind(answers, answers.shown, a, b)):
        asked = visit.choice("cases", (PRICED, UNPRICED))
        kind = asked if asked in kinds else next(iter(kinds))
        about = {"question_type": answers.question_type}
        tabs = {one: visit.here(questions_of(about | {"case_kind": one}).capitalize(), cases=one) for one in kinds}
        parts += [Tabs(list(tabs.values()), tabs[kind])] if len(tabs) > 1 else []
        parts += [Plots([_scatter(kinds[kind], a, b)]), *_gap(answers, kinds[kind], a, b)]
    return ExplorerPage(f"{a} against {b}", parts)


def _shared_by_kind(answers: NamedAnswers, panel: Panel, a: str, b: str) -> dict[str, Panel]:
    """The shared cases with prices and those without, since each kind has a verdict and a gap. In the same order."""
    shared = np.zeros(panel.cases.size, dtype=bool)
    shared[scored_answers(panel, a, b)[0].at] = True
    kinds = {
        kind: within(panel, both) for kind, cases in case_kinds(panel.cases).items() if (both := shared & cases).any()
    }
    enough = answers.results.settings.min_events
    return dict(sorted(kinds.items(), key=lambda found: -min(found[1].entrants[0].scored.events, enough)))


def _choice(visit: Visit, names: list[str], same: bool) -> Iterator[Part]:
    if len(visit.every_version) < 2:
        yield from (Headline("There are no two forecasters to compare yet."), "`forecast backtest` adds some.")
        return
    yield Headline("Those two are the same. Choose another." if same else "Choose two forecasters, or two versions.")
    yield Form(PAIR, _menus(visit, names), "Compare", {name: visit.text(name) for name in FILTERS if visit.text(name)})


def _menus(visit: Visit, names: list[str]) -> list[Input]:
    def label(row: Row) -> str:
        return shown_name(row) + (f" ({cut_short(row['label'], 40)})" if row["label"] else "")

    rows = sorted(visit.every_version, key=lambda row: (row["forecaster"].casefold(), not row["current"]))
    options = {shown_name(row): label(row) for row in rows if not row["hidden"] or shown_name(row) in names}
    a, b = (*names, "", "")[:2]
    blank = {} if b else {"": "Choose"}
    return [Input("a", "Forecaster", a, blank | options), Input("b", "Against", b, blank | options)]


def _verdict(answers: NamedAnswers, a: str, b: str) -> Iterator[Part]:
    """As `forecast compare` gives it, with its figures folded."""
    results, visit = answers.results, answers.visit
    if not answers.shown:
        among = " among those chosen" if visit.filtered or visit.question_type else ""
        yield Headline(f"{results.label}{a} and {b} share no scored case{among}, so they cannot be compared yet.")
        yield from filter(None, [early_pair(results, a, b, answers.panels)])
        return
    compared = compare_in(visit.home, answers.sample, a, b, answers.chosen)
    for block in pair_in_full(results, compared, answers.panels):
        yield Folded("The test's figures", [block]) if isinstance(block, Facts) else block
    yield from visit.slice_notice() if visit.filtered else _stricter_verdicts(visit, compared)


def _stricter_verdicts(visit: Visit, compared: Row) -> Iterator[Notice]:
    """Whoever comes here from the leaderboard chose the pair after seeing the scores, which its test allows for."""
    for test in tests_in(compared):
        if not test["established"]:
            continue
        stored = of_type(visit.reader.stored()[0], test.get("question_type", "binary"))
        which = "case_kind = $1 AND (a, b) IN (($2, $3), ($3, $2)) AND winner IS DISTINCT FROM $4"
        for row in stored.rows("all_comparisons", None, which, test["case_kind"], test["a"], test["b"], test["winner"]):
            yield Notice(
                "Go by the leaderboard's test, unless you chose this pair beforehand. It allows for the many pairs "
                f"and looks, and on {questions_of(row)} its verdict is: {row['verdict']}."
            )


def _difference(visit: Visit, versions: list[Row]) -> Iterator[Block]:
    """Baselines and imports have no prompts or settings to set side by side."""
    if any(row["kind"] == "imported" or row["kind"] in BASELINES for row in versions):
        return
    old, new = (f"{row['forecaster']}@{row['version']}" for row in sorted(versions, key=lambda row: row["created_at"]))
    edited = versions[0]["forecaster"] == versions[1]["forecaster"]
    yield Folded("How their prompts and settings differ", [Diff(diff_versions(visit.home, old, new))], open=edited)


def _scatter(panel: Panel, a: str, b: str) -> Plot:
    kind, (one, other) = panel.cases.question_type, scored_answers(panel, a, b)
    points = np.column_stack([_as_one_number(one), _as_one_number(other)])
    kinds = {"Shared cases": points}
    if kind == "binary":
        kinds = {"Resolved YES": points[one.outcome == 1], "Resolved NO": points[one.outcome == 0]}
    caption = f"{_PLOTTED[kind]} They agree on the diagonal, and a larger mark holds more cases."
    return agreement_plot("Their answers", kinds, Plane(a, b), caption)


def _as_one_number(answers: Answers) -> np.ndarray:
    given = answers.probability
    if answers.cases.question_type == "choice":
        return given[np.arange(len(given)), answers.outcome]
    return (given < 0.5).mean(axis=1) if given.ndim > 1 else given


def _gap(answers: NamedAnswers, panel: Panel, a: str, b: str) -> Iterator[Part]:
    """By default the cases that cost the one who is behind."""
    visit, (one, other) = answers.visit, scored_answers(panel, a, b)
    excess = {"a": one.loss - other.loss, "b": other.loss - one.loss}
    sides = {"a": (a, b), "b": (b, a)}
    order = sorted(sides, key=lambda side: -excess[side].sum())
    side = visit.choice("worse", sides) or order[0]
    name, rival = sides[side]
    tabs = {
        own: visit.here(f"{sides[own][0]} did worse on {np.count_nonzero(excess[own] > 0):,}", worse=own)
        for own in order
    }
    yield from (Heading("The cases that make up the gap"), Tabs(list(tabs.values()), tabs[side]))
    listed = worst_first(answers.results, compared := compared_cases(panel, name, rival))
    pager = visit.paged(listed.num_rows, _CASES)
    if not (rows := listed[pager.rows].to_pylist()):
        yield f"On none of their {counted(len(one), 'case')} did {called(name)} do worse."
        return
    yield from loss_patterns(answers.results, name, rival, answers.readable)
    yield (
        f"Each event is listed once, by its worst case. Those on this page make up "
        f"{share_of_loss(listed[pager.rows], compared):.0%} of what {called(name)} lost where it did worse."
    )
    cases, forecasts = answers.cases(ids := [row["case_id"] for row in rows]), answers.forecasts(ids)
    for row in rows:
        case, losses = cases[row["case_id"]], {name: row["brier"], rival: row["other_brier"]}
        price = "" if row["price"] is None or MARKET in (a, b) else f" The price was {percent(row['price'])}."
        yield Heading(case_link(cut_short(case["question"], _LONGEST_QUESTION), case["case_id"]), nested=True)
        more = f" The event has {row['event_cases']:,} shared cases." if row["event_cases"] > 1 else ""
        yield Links([f"Outcome: {outcome(case)}. Asked on {case['as_of']:%Y-%m-%d}.{price}{more}"])
        loss = TYPES[panel.cases.question_type].loss
        yield Columns(
            [_side(case, who, forecasts[who, case["case_id"]], f"{loss} {losses[who]:.3f}") for who in (a, b)]
        )
    yield pager


def _side(case: Row, name: str, forecast: Row, loss: str) -> list[Block]:
    link = [case_link("Prompt and reply", case["case_id"], name)] if forecast["call_ids"] else []
    reasoning = forecast["reasoning"] or ""
    if len(reasoning) > _LONGEST_REASONING:
        reasoning = f"{reasoning[:_LONGEST_REASONING]} [...]"
        link = link or [case_link("In full", case["case_id"], name)]
    return [Links([f"{name}: {said(case, forecast)} ({loss})", *link]), *([Quotation(reasoning)] if reasoning else [])]
