"""What a user would click in Dagster's UI, through the GraphQL API behind it. For scale_out.py."""

from dataclasses import dataclass
from typing import Any

import httpx
from servers import Failed

_CODE = {"repositoryLocationName": "forecast_assets", "repositoryName": "__repository__"}
_ERROR = "__typename ... on PythonError { message }"


@dataclass(frozen=True)
class Run:
    id: str
    status: str
    tags: dict[str, str]

    @property
    def forecaster(self) -> str:
        return self.tags.get("dagster/partition", "")

    @property
    def worker(self) -> str:
        return self.tags.get("forecast/worker", "").partition("@")[0]

    @property
    def finished(self) -> bool:
        return self.status in ("SUCCESS", "FAILURE", "CANCELED")


class DagsterUi:
    def __init__(self, port: int, token: str) -> None:
        headers = {"Authorization": f"Bearer {token}"}
        self._client = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=120, trust_env=False)

    def stop_sensor(self, name: str) -> bool:
        """Call it until it returns True. A tick writes the sensor's state back as it ends, which can undo a stop."""
        query = """query($s: SensorSelector!) { sensorOrError(sensorSelector: $s) {
            ... on Sensor { id sensorState { status ticks(limit: 1) { status } } }
        } }"""
        sensor = self._ask(query, s=_CODE | {"sensorName": name})
        ticks = sensor["sensorState"]["ticks"] if sensor else []
        if not ticks or ticks[0]["status"] == "STARTED":
            return False
        if sensor["sensorState"]["status"] == "STOPPED":
            return True
        self._ask(f"mutation($id: String) {{ stopSensor(id: $id) {{ {_ERROR} }} }}", id=sensor["id"])
        return False

    def start_sensor(self, name: str) -> None:
        query = f"mutation($s: SensorSelector!) {{ startSensor(sensorSelector: $s) {{ {_ERROR} }} }}"
        self._ask(query, s=_CODE | {"sensorName": name})

    def backfill(self, forecasters: list[str]) -> str:
        query = f"""mutation($p: LaunchBackfillParams!) {{
            launchPartitionBackfill(backfillParams: $p) {{ {_ERROR} ... on LaunchBackfillSuccess {{ backfillId }} }}
        }}"""
        chosen = {"assetSelection": [{"path": ["forecasts"]}], "partitionNames": forecasters}
        return self._ask(query, p=chosen)["backfillId"]

    def backfill_status(self, backfill_id: str) -> str:
        query = (
            "query($id: String!) { partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } } }"
        )
        return self._ask(query, id=backfill_id)["status"]

    def launch(self, job: str, partition: str | None, config: dict[str, Any]) -> str:
        query = f"""mutation($p: ExecutionParams!) {{
            launchRun(executionParams: $p) {{ {_ERROR} ... on LaunchRunSuccess {{ run {{ id }} }} }}
        }}"""
        run = {
            "selector": _CODE | {"jobName": job},
            "runConfigData": {"ops": {asset: {"config": values} for asset, values in config.items()}},
            "executionMetadata": {"tags": [{"key": "dagster/partition", "value": partition}] if partition else []},
        }
        return self._ask(query, p=run)["run"]["id"]

    def terminate(self, run_id: str) -> None:
        self._ask(f"mutation($id: String!) {{ terminateRun(runId: $id) {{ {_ERROR} }} }}", id=run_id)

    def runs(self, **matching: Any) -> list[Run]:
        query = (
            "query($f: RunsFilter) { runsOrError(filter: $f) { ... on Runs { results { id status tags {key value} }}}}"
        )
        found = self._ask(query, f=matching)["results"]
        return [Run(run["id"], run["status"], {tag["key"]: tag["value"] for tag in run["tags"]}) for run in found]

    def messages(self, run_id: str) -> str:
        query = """query($id: ID!) { logsForRun(runId: $id) { ... on EventConnection { events {
            ... on MessageEvent { message } ... on ErrorEvent { error { message errorChain { error { message } } } }
        } } } }"""
        events = self._ask(query, id=run_id)["events"]
        return "\n".join(f"{event['message']} {event.get('error') or ''}" for event in events)

    def _ask(self, query: str, **variables: Any) -> dict[str, Any]:
        reply = self._client.post("/graphql", json={"query": query, "variables": variables}).json()
        (answer,) = (reply.get("data") or {"": {}}).values()
        if "errors" in reply or answer.get("__typename", "").endswith(("Error", "Invalid", "Failure")):
            raise Failed(f"Dagster answered: {reply}")
        return answer
