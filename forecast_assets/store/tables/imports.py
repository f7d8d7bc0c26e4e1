"""What the imports of public data sets have read."""

from forecast_assets.store.schema import TEXT, Column, Table

IMPORT_INPUTS = Table(
    "import_inputs",
    doc="The files that an import of a public data set read last, so that the next one can skip the same files.",
    key=("part",),
    columns=(
        Column("part", TEXT, "Which of the data set's files, such as forecastbench rounds."),
        Column("digest", TEXT, "A hash of their contents."),
        Column("counts", TEXT, "What they held, as JSON."),
    ),
)
