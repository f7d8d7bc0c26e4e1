"""Skips a step whose inputs are as they were when it last finished.

Its inputs are the record files, the settings, its config, this package's code and the day. Their hash is kept with each
materialization, so a step that Dagster's history does not know is always run.
"""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, cast

import dagster as dg

from forecast_assets.defs.steps import Body
from forecast_assets.home import Home
from forecast_assets.store.manifests import FileListing
from forecast_assets.store.schema import Result, Table
from forecast_assets.store.seals import seal
from forecast_assets.store.tables import all_tables
from forecast_assets.utils.hashing import digest

Metadata = Mapping[str, Any]

# The metadata that marks a step as skipped. The rest of it is from the last time that the step did its work.
UNCHANGED = "unchanged"
_INPUTS = "hash of inputs"


def _code() -> str:
    package = Path(__file__).parents[1]
    files = (file for file in package.rglob("*.*") if file.suffix != ".pyc")
    return digest(sorted((str(file), (found := file.stat()).st_size, found.st_mtime_ns) for file in files))


# Taken now, so that a process which outlives an upgrade does not pass its results off as those of the new code.
_CODE = _code()


@dataclass(frozen=True)
class _Inputs:
    writes: frozenset[str]
    ignored: frozenset[str]
    depends_on: Callable[[Home, Any], object]
    config_class: type[dg.Config] | None

    def besides_records(self, home: Home, config: dg.Config | None) -> str | None:
        if (own := self.depends_on(home, config)) is None:
            return None
        # By their `repr`, since a strategy's table may hold a function.
        return digest(_CODE, home.now().date(), repr(home.settings.model_dump()), repr(own))

    def hash(self, besides_records: str, records: Iterable[str]) -> str:
        return digest(besides_records, sorted(name for name in records if _table_of(name) not in self.ignored))


# By the name of the step.
_SKIPPABLE: dict[str, _Inputs] = {}


def skip_if_unchanged(
    *,
    writes: Collection[Table],
    ignores: Collection[Table] = (),
    depends_on: Callable[[Home, Any], object] = lambda home, config: [config],
    finished: Callable[[Metadata], bool] = lambda metadata: True,
) -> Callable[[Body], Body]:
    """Decorator for an asset that adds nothing when it is run twice. It goes under `@step`.

    Every table is an input but for those in `ignores` and other steps' results. Rows that the step itself adds to
    `writes` are no change. `depends_on(home, config)` gives whatever else matters, or None if the step must run.
    One whose metadata is not `finished` runs again next time.
    """
    own = frozenset(table.name for table in writes)
    results = {name for name, table in all_tables().items() if isinstance(table, Result)}
    ignored = frozenset({*results, *(table.name for table in ignores)} - own)

    def decorate(body: Body) -> Body:
        parameter = inspect.signature(body).parameters.get("config")
        inputs = _SKIPPABLE[body.__name__] = _Inputs(
            own, ignored, depends_on, parameter.annotation if parameter else None
        )

        def each(context: dg.AssetExecutionContext, *, home: Home, **named: Any) -> Iterator[dg.MaterializeResult]:
            besides = inputs.besides_records(home, named.get("config"))
            # Listed before anything is read, so that a file which another process adds meanwhile is new next time.
            records = FileListing.of(home.store.files).records
            keys = context.selected_asset_keys
            if besides and (last := _last_results(context.instance, keys, inputs.hash(besides, records))):
                seal(home.store)
                yield from (dg.MaterializeResult(asset_key=key, metadata=about) for key, about in last.items())
                return
            # `recorded` leaves this list as it is, and starts another.
            written, earlier = home.store.written, len(home.store.written)
            returned = body(context, home=home, **named)
            made: list[Any] = list(returned) if inspect.isgenerator(returned) else [returned]
            added = [name for table, name, _ in written[earlier:] if table.name in own]
            mark = {_INPUTS: inputs.hash(besides, records + added)} if besides else {}
            for result in made:
                about = result.metadata | mark if finished(result.metadata) else result.metadata
                yield dg.MaterializeResult(asset_key=result.asset_key, metadata=about)

        def only(*arguments: Any, **named: Any) -> dg.MaterializeResult:
            (result,) = each(*arguments, **named)
            return result

        return cast(Body, wraps(body)(each if inspect.isgeneratorfunction(body) else only))

    return decorate


def unchanged_assets(
    home: Home,
    instance: dg.DagsterInstance,
    definitions: dg.Definitions,
    selection: dg.AssetSelection,
    config: Mapping[str, Metadata],
) -> dict[dg.AssetKey, Metadata]:
    """The selected assets that a run can leave out, each with its last metadata. `config` is per step.

    Those are the ones that would be skipped, and that follow no step which has work to do.
    """
    declared = (*(definitions.assets or ()), *(definitions.asset_checks or ()))
    assets = [asset for asset in declared if isinstance(asset, dg.AssetsDefinition)]
    selected, records = selection.resolve(assets), FileListing.of(home.store.files).records
    steps = [asset for asset in assets if asset.keys & selected]

    def left_after(keys: set[dg.AssetKey]) -> set[dg.AssetKey]:
        return set(selected - dg.AssetSelection.assets(*keys).downstream().resolve(assets)) if keys else set(selected)

    candidates = left_after({key for step in steps if step.op.name not in _SKIPPABLE for key in step.keys & selected})
    found: dict[dg.AssetKey, Metadata] = {}
    for step in (step for step in steps if step.keys & candidates):
        inputs = _SKIPPABLE[step.op.name]
        chosen = inputs.config_class(**config.get(step.op.name, {})) if inputs.config_class else None
        if besides := inputs.besides_records(home, chosen):
            found |= _last_results(instance, step.keys & selected, inputs.hash(besides, records))
    return {key: found[key] for key in left_after(set(selected - found.keys()))}


def _last_results(
    instance: dg.DagsterInstance, keys: Iterable[dg.AssetKey], inputs: str
) -> dict[dg.AssetKey, Metadata]:
    """Each asset's latest metadata, less what that run added. Nothing unless all were made from these inputs."""
    results: dict[dg.AssetKey, Metadata] = {}
    for key, event in instance.get_latest_materialization_events(keys).items():
        about = event.asset_materialization.metadata if event and event.asset_materialization else {}
        if _INPUTS not in about or about[_INPUTS].value != inputs:
            return {}
        kept = {name: value for name, value in about.items() if not name.startswith(("rows added", "seal"))}
        note = "Its inputs have not changed, so it was skipped. The other entries are from when it last ran."
        results[key] = kept | {"rows added": dg.MetadataValue.int(0), UNCHANGED: dg.MetadataValue.text(note)}
    return results if results.keys() == set(keys) else {}


def _table_of(file: str) -> str:
    return file.partition("/")[0]
