"""A filtered leaderboard of many forecasters, at first without the thousands of paired tests that ranks need."""

from forecast_assets.evaluation.comparisons import ALL_PAIRS_UP_TO
from forecast_assets.evaluation.difficulty import Difficulty
from forecast_assets.evaluation.panel import read_panels
from forecast_assets.evaluation.rank_groups import PRICED, LinkedGroup, rank_groups
from forecast_assets.evaluation.result_filter import Sample
from forecast_assets.explorer.controls import ExplorerPage, Notice, Part, Tabs
from forecast_assets.explorer.tables import sorted_and_paged
from forecast_assets.explorer.visit import Visit
from forecast_assets.report.blocks import NAME, Headline, Notes, TableBlock, count, figure, signed, table, text
from forecast_assets.report.results import TYPES, Results, questions_of
from forecast_assets.store.schema import Row
from forecast_assets.utils.phrases import counted

_READING = (
    "A lower {0} is better. The order allows for how hard each one's cases were. Where there are prices, that is by "
    "skill: the market's {0} minus the forecaster's on the same cases."
)


def untested_page(visit: Visit, size: int) -> ExplorerPage | None:
    """None if the tests are quick or were asked for, or there is no score."""
    if (
        not visit.filtered
        or visit.choice("fresh", ["1"])
        or len((sample := visit.sample()).versions) <= ALL_PAIRS_UP_TO
    ):
        return None
    groups = visit.reader.kept(("groups", sample.asked), lambda: _groups(visit, sample))
    if not (numbers := [str(n) for n, (kind, _) in enumerate(groups, 1) if visit.question_type in ("", kind)]):
        return None
    tabs = {n: visit.here(_label(*groups[int(n) - 1]), part=n, sort=None, order=None) for n in numbers}
    kind, group = groups[int(number := visit.choice("part", numbers) or numbers[0]) - 1]
    loss, results = TYPES[kind].loss, Results(visit.home, sample=sample)
    scores = visit.reader.kept(("scores", sample.asked, number), lambda: _scores(group, loss))
    scores, pager = sorted_and_paged(visit, scores, size, rising=[loss])
    tested = visit.here("Rank and test them", fresh=1, part=None, sort=None, order=None)
    parts: list[Part] = [
        Headline(f"{results.label}These are scores only. No gap between them has been tested."),
        Notice(f"Testing {counted(len(sample.versions), 'forecaster')} takes as long as an evaluation.", tested),
        *visit.slice_notice(),
        *visit.withheld_notice(),
        visit.filter_form(),
        Tabs(list(tabs.values()), tabs[number]),
    ]
    return ExplorerPage("Leaderboard", [*parts, scores, pager, Notes([_READING.format(loss), *results.notes])])


def _groups(visit: Visit, sample: Sample) -> list[tuple[str, LinkedGroup]]:
    panels, settings = read_panels(visit.home, sample.versions, sample.cases), visit.home.settings.evaluation
    return [(panel.cases.question_type, group) for panel in panels for group in rank_groups(panel, settings)]


def _label(question_type: str, group: LinkedGroup) -> str:
    questions = questions_of({"question_type": question_type, "case_kind": group.kind})
    return f"{questions.capitalize()}: {counted(len(group.members), 'forecaster')}"


def _scores(group: LinkedGroup, loss: str) -> TableBlock:
    rows: list[Row] = [
        {"forecaster": one.name, "loss": one.answers.loss.mean(), "n": len(one.answers), "events": one.answers.events}
        | {"edge": edge, "skill": edge if group.kind == PRICED else None, "unranked": one.unranked}
        for one, edge in zip(group.members, Difficulty.of(group).edges().tolist(), strict=True)
    ]
    rows.sort(key=lambda row: (bool(row["unranked"]), -row["edge"]))
    counts = count("Cases", "n"), count("Events", "events")
    return table(
        "Scores", rows, (NAME, figure(loss, "loss"), signed("Skill", "skill"), *counts, text("Note", "unranked"))
    )
