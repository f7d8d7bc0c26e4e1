"""When and where each imported document was captured. The texts are in `documents`."""

from forecast_assets.store.schema import BOOL, DATE, INT, TEXT, TIME, Column, Table

DOCUMENT_CAPTURES = Table(
    "document_captures",
    doc="One sighting of an imported text. A page that was edited has a row for each version.",
    key=("capture_id",),
    columns=(
        Column("capture_id", TEXT, "A hash of the document, address, title and time."),
        Column("document_id", TEXT, "A hash of the text: joins to documents."),
        Column("url", TEXT, "Where it was found.", nullable=True),
        Column("title", TEXT, "Its title at that time.", nullable=True),
        Column("captured_at", TIME, "When it is known to have had this text. Only searches from then on find it."),
        Column("published_at", TIME, "When it says that it was published. This proves nothing.", nullable=True),
        Column("language", TEXT, "Its language, such as en, where it states one.", nullable=True),
        Column("proven", BOOL, "False if captured_at is only a publication date that the user accepted."),
        Column("origin", TEXT, "table, warc or wikipedia; capture for a page that a snapshot fetched."),
    ),
)

WIKIPEDIA_REVISIONS = Table(
    "wikipedia_revisions",
    doc="Which revision one of Wikipedia's Current events pages had at one instant. It spares asking again.",
    key=("day", "asked_at"),
    columns=(
        Column("day", DATE, "The day that the page is about."),
        Column("asked_at", TIME, "The instant that was asked about: a case's as_of."),
        Column("revision_id", INT, "Wikipedia's number for it. Null if the page did not exist yet.", nullable=True),
        Column("revised_at", TIME, "When that revision was saved.", nullable=True),
    ),
)
