"""One type of question's results, in the form that the headline, the terminal and the report take."""

from collections.abc import Iterator, Sequence
from typing import Any

from forecast_assets.evaluation.results import TYPED_QUESTIONS, RankGroup, Results, loss_of
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.typed_results import FUNNEL
from forecast_assets.utils.phrases import listed

_BY_TYPE = {"standings": "typed_standings", "comparisons_by_kind": "typed_comparisons", "funnel": "typed_funnel"}


class TypedResults(Results):
    """Each view stands for its counterpart for this type. `brier` is then the CRPS of numbers and dates."""

    def __init__(self, results: Results, question_type: str) -> None:
        super().__init__(results.home, results.tables, results.sample)
        self.question_type, self.name = question_type, TYPED_QUESTIONS[question_type].capitalize()
        self.loss = loss_of({"question_type": question_type})
        self.board_view = f"{question_type}_leaderboard"

    def source(self, view: str) -> tuple[str, dict[str, Any]]:
        source, inputs = super().source(self.board_view if view == "leaderboard" else _BY_TYPE.get(view, view))
        if view in _BY_TYPE:
            return f"(FROM {source} WHERE question_type = '{self.question_type}')", inputs
        if view == "leaderboard" and self.question_type == "numeric":
            return f"(SELECT *, crps AS brier FROM {source})", inputs
        return source, inputs

    def title(self, group: RankGroup) -> str:
        kind = group.questions.capitalize()
        return kind if group in self.first_groups else f"{kind}: rank group {group.number}, on other cases"

    def indexes(self, group: RankGroup) -> dict[str, Row]:
        """None: the Index is scaled by what a coin scores on binary questions."""
        return {}

    def own_figures(self, standing: Row) -> Row:
        """A forecaster's row of the leaderboard, if that is about the same cases as this row of standings."""
        whole = self.by_name[standing["forecaster"]]
        return whole if whole["n"] == standing["n"] else {}

    def miscalibrated(self, shown: Sequence[str]) -> Iterator[str]:
        """A sentence on those whose 80% intervals clearly hold too few outcomes, and one on too many."""
        rows = [row for row in self.board if row["forecaster"] in shown and row["role"] != "baseline"]
        for verdict in dict.fromkeys(row.get("coverage_verdict") for row in rows):
            if verdict not in (None, "undecided"):
                names = [row["forecaster"] for row in rows if row["coverage_verdict"] == verdict]
                yield f"Intervals {verdict}, each by a test of its own: {listed(names, 3)}."


def typed_legend(found: Sequence[TypedResults]) -> str:
    """What the columns and names of these types' tables mean."""
    numbers = any(results.question_type == "numeric" for results in found)
    return (
        "Each type of question is ranked apart. Where it is not binary, `market` is the crowd, `coin` is uniform, and "
        "the baseline score is Metaculus': 0 for uniform, and higher is better."
        + " CRPS is the mean Brier score along the range. A calibrated 80% interval holds 80% of outcomes."
        * numbers
    )


def typed_results(results: Results) -> list[TypedResults]:
    """Those of the types on which somebody has been scored, or has failed."""
    if isinstance(results, TypedResults) or not (results.tables or results.home.store.files.of(FUNNEL)):
        return []
    found = (TypedResults(results, question_type) for question_type in TYPED_QUESTIONS)
    return [typed for typed in found if any(row["n"] or row["failed"] or row["early"] for row in typed.board)]
