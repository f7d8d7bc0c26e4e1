"""What every asset and op uses: `@step`, which reports errors, hides secrets and seals files, and its metadata."""

import inspect
import logging
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar, cast

import dagster as dg

from forecast_assets.defs.resources import unreadable_settings
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.migrations import migrate
from forecast_assets.store.schema import Column, Table
from forecast_assets.store.seals import seal
from forecast_assets.utils.disk import full_disk_error
from forecast_assets.utils.redaction import redacted, redacting_output

Body = TypeVar("Body", bound=Callable[..., Any])

_OPTIONAL_STEPS: set[str] = set()
_AUTOMATION_TAGS = {"dagster/schedule_name", "dagster/sensor_name", "dagster/auto_materialize"}


class Error(dg.Failure):
    """A ForecastError as Dagster shows it best: its own message first, and no nested cause."""

    def __init__(self, error: ForecastError) -> None:
        message = redacted(str(error))
        super().__init__(message, allow_retries=False)
        self.error = error if message == str(error) else ForecastError(message)


class Unfinished(dg.Failure):
    """A step stopped short of its work. What it did is stored, and `summary` would have been its metadata."""

    def __init__(self, message: str, summary: dict[str, Any]) -> None:
        super().__init__(message, metadata=summary, allow_retries=False)
        self.summary = summary


def step(body: Body) -> Body:
    """Show a ForecastError as the failure's first line, and seal what was written before any failure.

    Secrets are taken out of all that Dagster keeps of the step: its logs, printed output, metadata and failure.
    The step does not run while forecast.toml is unreadable, since the edit may have been meant to lower a budget.
    """
    return _wrapped(body, with_old_settings=False)


def capture_step(body: Body) -> Body:
    """As `step`, for work that cannot be made up later. It goes on with the last good settings."""
    return _wrapped(body, with_old_settings=True)


def optional_step(body: Body) -> Body:
    """As `step`, for a download or a cost that must be asked for. "Materialize all" does not ask for it."""
    _OPTIONAL_STEPS.add(body.__name__)

    @wraps(body)
    def run(context: dg.AssetExecutionContext, **named: Any) -> Any:
        if len(_OPTIONAL_STEPS & _selected_steps(context)) == 1:
            return body(context, **named)
        reason = "This step is optional, and was selected among others that are. To run it, materialize it alone."
        return dg.MaterializeResult(metadata={"nothing to do": reason})

    return step(cast(Body, run))


def started_by_automation(context: dg.AssetExecutionContext) -> bool:
    """Whether a schedule or sensor started the run.

    Ours keep to daily_budget_usd by their config. This holds a user's own to it as well, whatever its config.
    """
    return not _AUTOMATION_TAGS.isdisjoint(context.run.tags)


def first_attempt(context: dg.AssetExecutionContext) -> str:
    """The id of the run, or of the one that it retries after a worker was lost. Both spend under one cap."""
    return ("dagster/retry_number" in context.run.tags and context.run.root_run_id) or context.run.run_id


def columns_of(main: Table, *others: Table, featured: bool = True) -> dict[str, Any]:
    """An asset's `metadata`: the column schema of each table that it writes.

    If `featured`, the UI lists the first one's columns above the metadata, which they push down by several screens.
    """
    return {
        "dagster/table_name": main.current,
        "dagster/column_schema" if featured else f"columns of {main.current}": _schema(main),
        **{f"columns of {table.current}": _schema(table) for table in others},
    }


def recorded(home: Home, **metadata: Any) -> dg.MaterializeResult:
    """An asset's result: its own metadata, then the rows that it added to each table.

    Seals the new files, with any that an interrupted run or a script left unsealed.
    """
    head = seal(home.store)
    written, home.store.written = home.store.written, []
    return _result(home, head, written, metadata)


def recorded_each(
    context: dg.AssetExecutionContext, home: Home, metadata: Mapping[str, Mapping[str, Any]]
) -> Iterator[dg.MaterializeResult]:
    """As `recorded`, for a multi-asset whose assets are named after their tables. `metadata` is per asset."""
    head = seal(home.store)
    written, home.store.written = home.store.written, []
    for name, about in metadata.items():
        if (asset := dg.AssetKey(name)) in context.selected_asset_keys:
            yield _result(home, head, [file for file in written if file[0].name == name], about, asset)


def made_in_this_run(context: dg.AssetExecutionContext, asset: dg.AssetKey) -> dict[str, Any] | None:
    """The metadata that an earlier step of this run gave the asset, if one did."""
    read = context.instance.get_records_for_run(context.run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
    for record in read.records:
        if record.asset_materialization and record.asset_key == asset:
            return {name: value.value for name, value in record.asset_materialization.metadata.items()}
    return None


def _selected_steps(context: dg.AssetExecutionContext) -> set[str]:
    """The run's steps, with those of its backfill, which gives each kind of partition a run of its own."""
    backfill_id = context.run.tags.get("dagster/backfill")
    backfill = context.instance.get_backfill(backfill_id) if backfill_id else None
    others = (key.to_user_string() for key in (backfill and backfill.asset_selection) or ())
    return {*(node.name for node in context.job_def.nodes), *others}


def _wrapped(body: Body, with_old_settings: bool) -> Body:
    @wraps(body)
    def run(*arguments: Any, home: Home, **named: Any) -> Any:
        try:
            if not with_old_settings and (problem := unreadable_settings(home)):
                raise ForecastError(problem)
            _redact_logs(*arguments)
            with redacting_output():
                if not with_old_settings:
                    migrate(home)
                result = body(*arguments, home=home, **named)
                return list(map(_without_secrets, result)) if inspect.isgenerator(result) else _without_secrets(result)
        except ForecastError as error:
            failure: dg.Failure = Error(error)
        except dg.Failure as raised:
            failure = raised
            failure.args, failure.description = redacted((raised.args, raised.description))
            failure.metadata = _metadata(raised.metadata)
        except Exception as error:
            trace = "".join(traceback.format_exception(error))
            if not (full := full_disk_error(error)) and redacted(trace) == trace:
                raise
            failure = Error(full or ForecastError(trace))
        finally:
            _seal_what_is_left(home)
        dg.get_dagster_logger().error(failure.description)
        # Outside the handler, or Dagster would show the same message again under another stack trace.
        raise failure

    @wraps(body)
    def run_and_yield(*arguments: Any, **named: Any) -> Any:
        yield from run(*arguments, **named)

    return cast(Body, run_and_yield if inspect.isgeneratorfunction(body) else run)


def _redact_logs(context: Any = None, *_: Any) -> None:
    for log in filter(None, (dg.get_dagster_logger(), getattr(context, "log", None))):
        log.addFilter(_redact_record)


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), ()
    return True


def _without_secrets(result: Any) -> Any:
    if isinstance(result, dg.Output):
        return result.with_metadata(_metadata(result.metadata))
    kinds: dict[type, tuple[str, ...]] = {
        dg.MaterializeResult: ("asset_key", "check_results", "data_version", "tags", "value"),
        dg.AssetCheckResult: ("asset_key", "check_name", "passed", "severity", "description"),
    }
    if names := kinds.get(type(result)):
        return type(result)(metadata=_metadata(result.metadata), **{n: redacted(getattr(result, n)) for n in names})
    return result


def _metadata(metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    def clean(value: Any) -> Any:
        if isinstance(value, dg.TextMetadataValue | dg.MarkdownMetadataValue | dg.JsonMetadataValue):
            return type(value)(redacted(cast(Any, value.value)))
        return redacted(value)

    return {key: clean(value) for key, value in (metadata or {}).items()}


def _seal_what_is_left(home: Home) -> None:
    # This must not hide the step's own error, which may be a full disk. The next run seals what is left.
    with suppress(ForecastError, OSError):
        if "store" in vars(home) and home.store.written:
            seal(home.store)
            home.store.written = []


def _result(
    home: Home,
    head: str | None,
    written: list[tuple[Table, str, int]],
    metadata: Mapping[str, Any],
    asset: dg.AssetKey | None = None,
) -> dg.MaterializeResult:
    added: Counter[str] = Counter()
    for table, _, rows in written:
        added[f"rows added to {table.name}"] += rows
    label = {"data": home.banner} if home.banner else {}
    sealed = {"seal": head} if head else {}
    return dg.MaterializeResult(
        asset_key=asset, metadata={**metadata, "rows added": added.total(), **added, **label, **sealed}
    )


def _schema(table: Table) -> dg.TableSchema:
    def described(column: Column) -> dg.TableColumn:
        constraints = dg.TableColumnConstraints(nullable=column.nullable)
        return dg.TableColumn(column.name, str(column.type_name), column.doc, constraints)

    return dg.TableSchema([described(column) for column in table.all_columns])
