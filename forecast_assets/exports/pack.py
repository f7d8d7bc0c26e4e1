"""Writes a backtest pack. What may not be shared is left out unless asked for, and the card says so."""

import hashlib
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from forecast_assets.errors import ForecastError
from forecast_assets.exports.dataset_card import dataset_card
from forecast_assets.exports.pack_format import (
    CARD,
    MANIFEST,
    WITHHELD,
    PackManifest,
    deciding_settings,
    file_of,
    packable_tables,
)
from forecast_assets.exports.tables import write_parquet
from forecast_assets.exports.target import drafting
from forecast_assets.home import Home
from forecast_assets.imports.options import counted
from forecast_assets.store.manifests import FileListing, Manifest, hash_in
from forecast_assets.store.schema import Table
from forecast_assets.store.sql import quoted
from forecast_assets.store.store import Store

# Their terms limit redistribution. What ForecastBench publishes about them is under its own licence.
RESTRICTED_SOURCES = ("kalshi", "metaculus", "polymarket")

# Any other table, such as the calls with their prompts, may quote any source or page. It goes only into a pack from
# which nothing is withheld.
_SEPARABLE = {
    *("events", "markets", "prices", "case_times", "cases", "resolutions", "resolution_checks"),
    *("snapshots", "audits", "rules_audits", "result_times", "explanations", "forecasters", "forecasts"),
    *("passage_audits", "judges"),
}
_OF_FORECASTERS = {"forecaster", "prompt_id", "trail_id"}

_ASKED = """
    WITH asked AS (
        SELECT DISTINCT market_id, event_id, source, origin FROM market_wordings SEMI JOIN case_times USING (market_id)
    ),
    barred AS (
        SELECT event_id FROM asked
        WHERE list_contains(?::VARCHAR[], lower(source)) AND origin NOT IN ('forecastbench', 'sandbox')
    )
    SELECT *, bool_or(event_id IN (FROM barred)) OVER (PARTITION BY market_id) AS barred FROM asked
"""


@dataclass(frozen=True)
class PackChoices:
    forecasts: bool = True
    restricted: bool = False
    verbatim: bool = False


def export_pack(home: Home, out: Path, choices: PackChoices) -> PackManifest:
    """Write a zip file, or else a folder if `out` does not end in .zip."""
    selection = _Selection(home.store, choices)
    zipped = out.suffix.lower() == ".zip"
    if not zipped and out.exists():
        raise ForecastError(f"{out} exists already. Give a new folder, or a name that ends in .zip.")
    with drafting(home, out) as draft:
        folder = draft.with_name("pack") if zipped else draft
        (folder / "tables").mkdir(parents=True)
        rows = {table.name: selection.write(table, folder / file_of(table.name)) for table in selection.tables}
        manifest = PackManifest(
            created_at=home.now(),
            synthetic=home.synthetic,
            settings=deciding_settings(home.settings),
            seal_heads=_copy_seals(home.store, folder),
            left_out=selection.left_out,
            rows=rows,
            files={},
        )
        (folder / CARD).write_text(dataset_card(home.store, manifest, selection.markets), encoding="utf-8")
        names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
        manifest = manifest.model_copy(update={"files": {name: _sha256(folder / name) for name in names}})
        (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
        if zipped:
            with zipfile.ZipFile(draft, "w", strict_timestamps=False) as archive:
                for name in (MANIFEST, *names):
                    archive.write(folder / name, name)
    return manifest


class _Selection:
    """The rows that go into a pack: those about markets that have a case and may be shared."""

    def __init__(self, store: Store, choices: PackChoices) -> None:
        self.store, self.choices = store, choices
        asked = store.query(_ASKED, [[] if choices.restricted else list(RESTRICTED_SOURCES)])
        self.markets = store.query("FROM asked WHERE NOT barred", asked=asked)
        if not self.markets.num_rows:
            advice = "All of them come from restricted sources: add --restricted." if asked.num_rows else "Import some."
            raise ForecastError(f"There are no cases to pack. {advice}")
        self.left_out = self._restricted(asked) + self._verbatim()
        tables = list(packable_tables().values())
        if not choices.forecasts:
            tables = [table for table in tables if not _OF_FORECASTERS & set(table.schema.names)]
        if self.left_out:
            dropped = [table.name for table in tables if table.name not in _SEPARABLE and store.files.of(table)]
            tables = [table for table in tables if table.name in _SEPARABLE]
            self.left_out += [f"The tables that may quote what is left out: {', '.join(dropped)}."] * bool(dropped)
        self.left_out += [] if choices.forecasts else ["Forecasts, and the model calls behind them."]
        self.tables = tables

    def _restricted(self, asked: pa.Table) -> list[str]:
        sql = "SELECT source, count(DISTINCT market_id) AS n FROM asked WHERE barred GROUP BY ALL ORDER BY ALL"
        return [
            f"{counted(row['n'], 'market')} from {row['source']}, whose terms limit sharing (--restricted adds them)."
            for row in self.store.rows(sql, asked=asked)
        ]

    def _verbatim(self) -> list[str]:
        if self.choices.verbatim:
            return []
        snapshots = self.store.value("SELECT count(*) FROM snapshot_texts WHERE pipeline = 'extractive'")
        pages = self.store.value("SELECT count(*) FROM documents")
        what = f"{counted(snapshots, 'extractive snapshot')} and {counted(pages, 'page')}"
        return [f"Verbatim text from the web: that of {what} (--verbatim adds it)."] if snapshots or pages else []

    def write(self, table: Table, path: Path) -> int:
        schema = pa.schema(list(table.schema)[:-2], table.schema.metadata)
        sql = f"SELECT {quoted(schema.names)} FROM {self._rows_of(table)} WHERE {self._condition(table)} ORDER BY "
        # A forecaster's current version comes last.
        sql += "forecaster, recorded_at" if table.name == "forecasters" else quoted(table.key)
        with self.store.session(sql, packed=self.markets) as session:
            return write_parquet(path, schema, iter(session.sql(sql).to_arrow_reader(50_000)))

    def _rows_of(self, table: Table) -> str:
        if table.name == "forecasters":
            return "forecasters"
        if table.name == "snapshots" and not self.choices.verbatim:
            return f"""(
                FROM snapshot_texts WHERE pipeline <> 'extractive' UNION ALL
                SELECT * REPLACE ('{WITHHELD}' AS pipeline, '' AS text)
                FROM snapshot_texts WHERE pipeline = 'extractive'
            )"""
        if table.name == "audits" and not self.choices.verbatim:
            return """(
                WITH quoting AS (SELECT snapshot_id FROM snapshot_texts WHERE pipeline = 'extractive')
                FROM audits ANTI JOIN quoting USING (snapshot_id) UNION ALL
                SELECT * REPLACE (NULL AS evidence, NULL AS odds_evidence, NULL AS error)
                FROM audits SEMI JOIN quoting USING (snapshot_id)
            )"""
        if table.name == "passage_audits" and not self.choices.verbatim:
            return "(SELECT * REPLACE (NULL AS evidence, NULL AS odds_evidence, NULL AS error) FROM passage_audits)"
        return table.current

    def _condition(self, table: Table) -> str:
        always = {column.name for column in table.columns if not column.nullable}
        for name in ("market_id", "event_id", "source"):
            if name in always:
                return f"{name} IN (SELECT {name} FROM packed)"
        if "snapshot_id" in always:
            return "snapshot_id IN (SELECT snapshot_id FROM snapshot_texts SEMI JOIN packed USING (event_id))"
        return "true"


def _copy_seals(store: Store, folder: Path) -> list[str]:
    """Returns the hashes at the head of the chain."""
    names = FileListing.of(store.files).manifests
    (folder / "seals").mkdir()
    for name in names:
        (folder / name).write_bytes(store.files.read(name))
    seals = filter(None, (Manifest.read(store.files, name) for name in names))
    return sorted(set(map(hash_in, names)).difference(*(seal.parents for seal in seals)))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
