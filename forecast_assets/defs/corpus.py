"""The corpus: the imports of documents, and the index that searches use."""

from pathlib import Path

import dagster as dg
from pydantic import Field

from forecast_assets.context.corpus.index import open_index
from forecast_assets.defs.automation import follows
from forecast_assets.defs.records import HomeResource, columns_of, recorded
from forecast_assets.defs.steps import optional_import, step
from forecast_assets.imports.credits import CREDITS
from forecast_assets.imports.documents.load import ImportedDocuments, import_document_files
from forecast_assets.imports.documents.parts import DocumentOptions
from forecast_assets.imports.documents.wikipedia import import_current_events
from forecast_assets.store.tables.corpus import DOCUMENT_CAPTURES, WIKIPEDIA_REVISIONS
from forecast_assets.store.tables.evidence import DOCUMENTS


class DocumentsConfig(dg.Config):
    paths: list[str] = Field([], description="Tables, WARC files, or folders of either.")
    options: str = Field(
        "{}", description='The command\'s flags as JSON, such as {"languages": ["en"], "since": "2026-01-01"}.'
    )


class WikipediaConfig(dg.Config):
    days: int = Field(14, description="How many days' pages to fetch before each case, besides that of its own day.")
    where: str | None = Field(None, description="A SQL condition on `cases`. Unset, all cases.")


@dg.asset(group_name="imports", metadata=columns_of(DOCUMENT_CAPTURES, DOCUMENTS), kinds={"parquet"})
@step
def documents(context: dg.AssetExecutionContext, config: DocumentsConfig, home: HomeResource) -> dg.MaterializeResult:
    """Optional: imports tables and WARC files of dated documents, for forecasters to search."""
    if not config.paths:
        return dg.MaterializeResult(metadata={"nothing to do": "To import documents, set `paths` in the Launchpad."})
    paths = [home.path / Path(path).expanduser() for path in config.paths]
    done = import_document_files(home, paths, DocumentOptions.from_json(config.options))
    return recorded(context, home, **_metadata(done))


@dg.asset(group_name="imports", metadata=columns_of(DOCUMENT_CAPTURES, WIKIPEDIA_REVISIONS), kinds={"parquet"})
@optional_import
def wikipedia(context: dg.AssetExecutionContext, config: WikipediaConfig, home: HomeResource) -> dg.MaterializeResult:
    """Optional: imports Wikipedia's Current events pages as they stood before each case, for forecasters to search."""
    done = import_current_events(home, config.days, config.where)
    return recorded(context, home, **_metadata(done), attribution=CREDITS["wikipedia"])


@dg.asset(
    group_name="corpus",
    deps=[documents, wikipedia, "snapshots"],
    automation_condition=follows(dg.AssetSelection.assets(documents, wikipedia)),
    kinds={"tantivy"},
)
@step
def search_index(home: HomeResource) -> dg.MaterializeResult:
    """The full-text index of the corpus. It is a cache, which the first search would otherwise bring up to date."""
    return dg.MaterializeResult(metadata={"dagster/row_count": len(open_index(home).times)})


# With `cases`, which marks the forecasts whose searches the new documents change.
documents_job = dg.define_asset_job(
    "import_documents",
    dg.AssetSelection.assets(documents, search_index, "cases"),
    description="Imports the documents that `paths` names, and indexes them.",
)
wikipedia_job = dg.define_asset_job(
    "import_wikipedia",
    dg.AssetSelection.assets(wikipedia, search_index, "cases"),
    description="Imports the news that Wikipedia listed before each case, and indexes it. It needs no key.",
)


def _metadata(done: ImportedDocuments) -> dict[str, object]:
    return {"summary": "\n".join(done.lines()), "imported": dg.MetadataValue.json(vars(done))}
