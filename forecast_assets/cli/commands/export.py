"""`forecast export`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.output import say
from forecast_assets.errors import ForecastError

if TYPE_CHECKING:
    from forecast_assets.home import Home

_FORMAT_OF = {".csv": "csv", ".parquet": "parquet", ".xlsx": "xlsx", ".duckdb": "duckdb", ".zip": "pack"}
_FORMAT_OF |= {".md": "markdown", ".tex": "latex"}


@app.command()
def export(
    what: Annotated[str | None, typer.Argument(help="A view, a query, `pack` or `dictionary`.")] = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="FILE", help="Where to write.")] = None,
    form: Annotated[
        Literal["csv", "parquet", "xlsx", "markdown", "latex", "duckdb", "pack"] | None,
        typer.Option("--format", help="Default: the extension of --out, or else csv."),
    ] = None,
    forecasts: Annotated[bool, typer.Option(help="In a pack, include the forecasts.")] = True,
    restricted: Annotated[
        bool, typer.Option("--restricted", help="In a pack, include Kalshi, Polymarket and Metaculus data.")
    ] = False,
    verbatim: Annotated[bool, typer.Option("--verbatim", help="In a pack, include text from web pages.")] = False,
    complete: Annotated[bool, typer.Option("--complete", help="Same as --restricted --verbatim.")] = False,
) -> None:
    """Write a view, the database or a backtest pack to a file."""
    from forecast_assets.exports.database import export_database
    from forecast_assets.exports.tables import export_table
    from forecast_assets.packs.export import PackChoices, export_pack

    chosen = _format(what, out, form)
    home = open_home()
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
    form = form or (_FORMAT_OF.get(out.suffix.lower()) if out else "csv")
    if form is None:
        raise ForecastError(f"Give --format, or an --out that ends in {', '.join(_FORMAT_OF)}.")
    if form == "pack" and what:
        raise ForecastError("A pack holds the whole backtest, and not one view. Run `forecast export pack`.")
    if form not in ("pack", "duckdb") and not what:
        raise ForecastError("Name a view, such as `forecast export leaderboard`, or `pack`, or give --format duckdb.")
    return form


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
