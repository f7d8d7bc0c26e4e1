"""Gathers everything that is stored about one case."""

from forecast_assets.backtesting.trails import stored_trails
from forecast_assets.errors import ForecastError
from forecast_assets.forecasters.names import versions_named
from forecast_assets.store.schema import Row
from forecast_assets.store.store import Store
from forecast_assets.store.views.scores import LIVE, STALE

_EARLIER_ANSWER = f"""
    SELECT f.* REPLACE (forecaster || '@' || version AS forecaster), {STALE.format(form="c.answer_form")} AS stale,
        {LIVE} AS live
    FROM forecast_versions f JOIN all_outcomes c USING (case_id)
    WHERE case_id = $case_id AND forecaster = $forecaster AND version = $version AND status <> 'skipped'
"""
_CASES = """
    SELECT c.*, m.question, m.rules, m.url
    FROM {view} c JOIN market_wordings m ON m.market_id = c.market_id AND m.known_at = c.worded_at
    WHERE $name IN (c.case_id, c.market_id) ORDER BY c.as_of
"""
_PROMPTS = """
    SELECT * FROM prompts
    SEMI JOIN (FROM prompts WHERE prompt_id IN (SELECT unnest(?::VARCHAR[]))) USING (forecaster, version)
"""


class CaseDetails:
    """`name` is a case's id, or the id of a market that has one case. `forecaster` may be name@version."""

    def __init__(self, store: Store, name: str, forecaster: str | None = None) -> None:
        self.case = _find_case(store, name)
        version = versions_named(store, [forecaster])[0] if forecaster else None
        about = {"case_id": self.case["case_id"], "forecaster": version and version["forecaster"]}
        chosen = "WHERE case_id = $case_id AND coalesce(forecaster = $forecaster, true) ORDER BY forecaster"
        if version and not version["current"]:
            forecasts = store.rows(_EARLIER_ANSWER, about | {"version": version["version"]})
            # `exclusions` is about current versions.
            exclusions = store.rows("FROM exclusions WHERE case_id = ? AND forecaster IS NULL", [about["case_id"]])
        else:
            forecasts, exclusions = (store.rows(f"FROM {view} {chosen}", about) for view in ("forecasts", "exclusions"))
        self.forecasts, self.exclusions = forecasts, exclusions
        call_ids = [call_id for forecast in forecasts for call_id in forecast["call_ids"] or ()]
        calls = store.rows("SELECT * FROM calls WHERE call_id IN (SELECT unnest(?::VARCHAR[]))", [call_ids])
        self.calls = {call["call_id"]: call for call in calls}
        prompts = store.rows(_PROMPTS, [[forecast["prompt_id"] for forecast in forecasts]])
        self.prompts = {prompt["prompt_id"]: prompt for prompt in prompts}
        self.trails = stored_trails(store, (forecast["trail_id"] for forecast in forecasts))

    def lineage(self, prompt_id: str | None) -> list[Row]:
        """The prompt and all that it descends from, oldest first."""
        found: dict[str, Row] = {}
        waiting = [prompt_id]
        while waiting:
            if (prompt := self.prompts.get(waiting.pop() or "")) and prompt["prompt_id"] not in found:
                found[prompt["prompt_id"]] = prompt
                waiting += prompt["parents"]
        return sorted(found.values(), key=lambda row: (row["number"], row["generation"] or 0, row["prompt_id"]))


def _find_case(store: Store, name: str) -> Row:
    found = store.rows(_CASES.format(view="case_outcomes"), {"name": name})
    found = found or store.rows(_CASES.format(view="typed_outcomes"), {"name": name})
    if not found:
        raise ForecastError(f'There is no case `{name}`. List some with: forecast sql "SELECT case_id FROM scores"')
    if len(found) > 1:
        raise ForecastError(f"`{name}` has {len(found)} cases, from {found[0]['case_id']} to {found[-1]['case_id']}.")
    return found[0]
