"""`forecast export`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from forecast_assets.cli.app import Forecasters, Side, Where, app, open_home
from forecast_assets.cli.output import say
from forecast_assets.cli.stored_results import with_current_results
from forecast_assets.errors import ForecastError

if TYPE_CHECKING:
    from forecast_assets.home import Home

_FORMAT_OF = {".csv": "csv", ".parquet": "parquet", ".xlsx": "xlsx", ".duckdb": "duckdb", ".zip": "pack"}
_FORMAT_OF |= {".md": "markdown", ".tex": "latex"}
_REPORT_PARTS = ("figures", "tables", "methods")
_WHAT = "A view or a query; the report's `figures`, `tables` or `methods`; `pack`; or `dictionary`."


@app.command()
def export(
    what: Annotated[str | None, typer.Argument(help=_WHAT)] = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="PATH", help="Where to write.")] = None,
    form: Annotated[
        Literal["csv", "parquet", "xlsx", "markdown", "latex", "svg", "pdf", "png", "duckdb", "pack"] | None,
        typer.Option("--format", help="Default: the extension of --out, or else csv. For figures, svg."),
    ] = None,
    where: Where = None,
    split: Side = None,
    forecaster: Forecasters = None,
    forecasts: Annotated[bool, typer.Option(help="In a pack, include the forecasts.")] = True,
    restricted: Annotated[
        bool, typer.Option("--restricted", help="In a pack, include Kalshi, Polymarket and Metaculus data.")
    ] = False,
    verbatim: Annotated[bool, typer.Option("--verbatim", help="In a pack, include text from web pages.")] = False,
    complete: Annotated[bool, typer.Option("--complete", help="Same as --restricted --verbatim.")] = False,
) -> None:
    """Write views, figures, the database or a pack to files."""
    if what in _REPORT_PARTS:
        _write_report_parts(what, out, form, where, split, forecaster or [])
        return
    if where or split or forecaster:
        raise ForecastError(
            "--where, --split and --forecaster apply to `figures`, `tables` and `methods`. To filter a view, export a "
            "query, such as \"FROM scores WHERE source = 'kalshi'\"."
        )
    from forecast_assets.exports.database import export_database
    from forecast_assets.exports.pack import PackChoices, export_pack
    from forecast_assets.exports.tables import export_table

    chosen = _format(what, out, form)
    home = with_current_results(open_home())
    if chosen == "dictionary":
        _write_dictionary(home, out)
    elif chosen == "pack":
        out = out or Path("backtest-pack.zip")
        made = export_pack(home, out, PackChoices(forecasts, restricted or complete, verbatim or complete))
        say(f"Wrote {out}: {made.rows['cases']:,} cases and {made.rows.get('forecasts', 0):,} forecasts.")
        for left_out in made.left_out:
            say(f"  Left out: {left_out}")
    elif chosen == "duckdb":
        out = out or Path("forecast-export.duckdb")
        say(f"Wrote {out}: {export_database(home, out, [what] if what else []):,} tables.")
    elif what:
        ending = next(ending for ending, named in _FORMAT_OF.items() if named == chosen)
        out = out or Path(f"{what if re.fullmatch(r'[a-z_]+', what) else 'query'}{ending}")
        say(f"Wrote {out}: {export_table(home, what, out, chosen):,} rows.")


def _format(what: str | None, out: Path | None, form: str | None) -> str:
    if what in ("pack", "dictionary"):
        if form not in (None, what):
            raise ForecastError(f"A {what} has a format of its own. Leave out --format.")
        return what
    if form in ("svg", "pdf", "png"):
        raise ForecastError(f"Only the report's figures can be {form}. Run `forecast export figures --format {form}`.")
    form = form or (_FORMAT_OF.get(out.suffix.lower()) if out else "csv")
    if form is None:
        raise ForecastError(f"Give --format, or an --out that ends in {', '.join(_FORMAT_OF)}.")
    if form == "pack" and what:
        raise ForecastError("A pack holds the whole backtest, and not one view. Run `forecast export pack`.")
    if form not in ("pack", "duckdb") and not what:
        raise ForecastError("Name a view, such as `forecast export leaderboard`, or `pack`, or give --format duckdb.")
    return form


def _write_report_parts(
    what: str, out: Path | None, form: str | None, where: str | None, split: str | None, forecasters: list[str]
) -> None:
    from forecast_assets.cli.runs import Runs
    from forecast_assets.report.publishing import checked_format

    form = checked_format(what, form, out)
    config = {"what": what, "format": form, "where": where, "split": split, "forecasters": forecasters}
    with Runs(open_home()) as runs:
        runs.prepare_cases()
        config["out"] = str(out.expanduser().absolute()) if out else None
        files = runs.job("export_results", config={"write_report_parts": config})["write_report_parts"]["files"]
    last = Path(files[-1])
    say(f"Wrote {last}." if len(files) == 1 else f"Wrote {len(files):,} files in {last.parent}. See {last.name}.")


def _write_dictionary(home: "Home", out: Path | None) -> None:
    from forecast_assets.exports.dictionary import data_dictionary
    from forecast_assets.exports.target import drafting

    text = data_dictionary(home.store)
    if out is None:
        say(text.rstrip())
        return
    with drafting(home, out) as draft:
        draft.write_bytes(text.encode())
    say(f"Wrote {out}.")
