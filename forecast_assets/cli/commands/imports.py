"""`forecast import questions`, `forecasts`, `snapshots`, `pack`, `list` and `undo`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from forecast_assets.cli.app import EveryForecaster, import_app, open_home
from forecast_assets.cli.output import print_table, say

Paths = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="CSV, TSV, JSON, JSON Lines, Parquet or xlsx files, or folders of them."),
]
Query = Annotated[
    str | None,
    typer.Option(metavar="SQL", help='Reshape each file first, such as "SELECT *, home || away AS id FROM file".'),
]
SkipInvalid = Annotated[
    bool, typer.Option("--skip-invalid", help="Import the valid rows, and list the others in data/skipped.")
]
Source = Annotated[str, typer.Option(metavar="NAME", help="A name for this collection of ids.")]
Map = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="OURS=THEIRS", help="Read the file's column THEIRS as OURS. Repeatable."),
]
SheetName = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which sheet of a workbook, or list of a JSON object, to read.")
]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="The file's encoding, such as cp1250.")]
Dates = Annotated[Literal["day-first", "month-first"] | None, typer.Option(help="How to read 03/04/2026.")]
DecimalMark = Annotated[Literal["point", "comma"] | None, typer.Option(help="The decimal mark, for reading 1.500.")]
Percent = Annotated[bool, typer.Option("--percent", help="Read 35 as 35%.")]
Replace = Annotated[
    bool | None,
    typer.Option(
        "--replace/--add",
        help="For ids imported before with other times: replace those times, or keep both. "
        "Default: inferred from the file.",
    ),
]
Evaluate = Annotated[bool, typer.Option(help="Then run the baselines and refresh the leaderboard.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check the file and say what it holds. Store nothing.")]


@import_app.command()
def questions(
    files: Paths,
    source: Source = "user",
    columns: Map = None,
    query: Query = None,
    skip_invalid: SkipInvalid = False,
    sheet: SheetName = None,
    encoding: Encoding = None,
    dates: Dates = None,
    decimal: DecimalMark = None,
    percent: Percent = False,
    replace: Replace = None,
    evaluate: Evaluate = True,
    dry_run: DryRun = False,
) -> None:
    """Import your own questions.

    Needs id, question and as_of. May have outcome, resolved_at, event, rules, domain, close_at and price.
    One that is not yes or no has a type, and options or range_min and range_max.
    """
    from forecast_assets.cli.imports import import_table

    reading: dict[str, Any] = {"sheet": sheet, "encoding": encoding, "dates": dates, "percent": percent}
    reading |= {"decimal": decimal, "query": query, "skip_invalid": skip_invalid}
    import_table("questions", files, columns, evaluate, source=source, replace=replace, dry_run=dry_run, **reading)


@import_app.command()
def forecasts(
    files: Paths,
    source: Source = "user",
    columns: Map = None,
    query: Query = None,
    skip_invalid: SkipInvalid = False,
    forecaster: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who made all of them. {file} is the file's name.")
    ] = None,
    wide: Annotated[bool, typer.Option("--wide", help="Each forecaster has a column.")] = False,
    prefix: Annotated[str, typer.Option(metavar="TEXT", help="Put this before every forecaster's name.")] = "",
    sheet: SheetName = None,
    encoding: Encoding = None,
    dates: Dates = None,
    decimal: DecimalMark = None,
    percent: Percent = False,
    evaluate: Evaluate = True,
    dry_run: DryRun = False,
    every: EveryForecaster = False,
) -> None:
    """Import forecasts, and print the leaderboard.

    Needs id, forecaster and probability. May have as_of or made_at, reasoning and cost_usd. A choice takes one row per
    option, and a number or date one row per quantile with its value, or else a cell of probabilities, quantiles or cdf.
    A ForecastBench submission imports as it is.
    """
    from forecast_assets.cli.imports import import_table

    reading: dict[str, Any] = {"sheet": sheet, "encoding": encoding, "dates": dates, "percent": percent}
    reading |= {"decimal": decimal, "query": query, "skip_invalid": skip_invalid}
    naming = {"forecaster": forecaster, "wide": wide, "prefix": prefix}
    import_table(
        "forecasts", files, columns, evaluate, every=every, source=source, dry_run=dry_run, **reading, **naming
    )


@import_app.command()
def snapshots(
    files: Paths,
    source: Source = "user",
    columns: Map = None,
    query: Query = None,
    skip_invalid: SkipInvalid = False,
    sheet: SheetName = None,
    encoding: Encoding = None,
    dates: Dates = None,
    replace: Replace = None,
    evaluate: Evaluate = True,
    dry_run: DryRun = False,
) -> None:
    """Import an archive of evidence.

    Needs event, captured_at and text. A day with no time means that day's end.
    """
    from forecast_assets.cli.imports import import_table

    reading: dict[str, Any] = {"sheet": sheet, "encoding": encoding, "dates": dates}
    reading |= {"query": query, "skip_invalid": skip_invalid}
    import_table("snapshots", files, columns, evaluate, source=source, replace=replace, dry_run=dry_run, **reading)


@import_app.command()
def pack(
    path: Annotated[Path, typer.Argument(metavar="PACK", help="A zip file or folder from `forecast export pack`.")],
    dry_run: DryRun = False,
) -> None:
    """Restore a backtest pack."""
    from forecast_assets.cli.imports import print_imported
    from forecast_assets.cli.leaderboard import print_leaderboard
    from forecast_assets.exports.pack_restore import import_pack

    home, path = open_home(), path.expanduser().absolute()
    if dry_run:
        print_imported(import_pack(home, path, dry_run=True), dry_run=True)
        return
    from forecast_assets.cli.runs import Runs

    with Runs(home) as runs:
        print_imported(runs.import_files("pack", [path])[0])
        # The baselines' answers came with the pack if any did, and more of them would change its leaderboard.
        runs.refresh(baselines=not home.store.value("SELECT count(*) FROM current_forecasters"))
    say()
    print_leaderboard(home)


@import_app.command("list")
def list_() -> None:
    """List the imports, with the numbers that undo takes."""
    from forecast_assets.imports.history import list_imports

    if not (imports := list_imports(open_home().store)):
        say("Nothing has been imported.")
        return
    print_table(
        ("number", "imported at (UTC)", "kind", "from", "state"),
        (
            (i["number"], i["imported_at"], i["kind"], i["label"], "undone" if i["undone"] else "in use")
            for i in imports
        ),
    )


@import_app.command()
def undo(
    which: Annotated[
        str | None, typer.Argument(metavar="[IMPORT]", help="Its number or file name. Default: the last.")
    ] = None,
) -> None:
    """Withdraw an import. Its rows stay in the history."""
    from forecast_assets.cli.runs import Runs

    with Runs(open_home()) as runs:
        [done] = runs.import_files("undo", [which] if which else [])
        say(f"Withdrew {done.summary}. Whatever it had superseded applies again.")
        for note in done.notes:
            say(f"  {note}")
        runs.refresh()
