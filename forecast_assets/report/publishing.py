"""The report taken apart for a paper or a post: each figure with its data, each table, and the methods."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from forecast_assets.errors import ForecastError
from forecast_assets.exports.tables import write_csv
from forecast_assets.exports.target import drafting
from forecast_assets.exports.typeset import EXTENSIONS, typeset_paragraph, typeset_table
from forecast_assets.home import Home
from forecast_assets.report.blocks import Heading, Plots, TableBlock
from forecast_assets.report.caveats import standalone_caption
from forecast_assets.report.methods import methods
from forecast_assets.report.page import MOST_ROWS, Report
from forecast_assets.report.plots.canvas import Plot, figure_file
from forecast_assets.report.results import Results
from forecast_assets.utils.phrases import listed
from forecast_assets.utils.redaction import redacted

# The first of each is the default.
FORMATS = {"figures": ("svg", "pdf", "png"), "tables": ("markdown", "latex"), "methods": ("markdown", "latex")}
_LONGEST_NAME = 80


def checked_format(what: str, form: str | None, out: Path | None) -> str:
    """The format that was asked for or implied. Refuses what cannot be written, before any work is done."""
    if what not in FORMATS:
        raise ForecastError(f"There is no `{what}` to export. Choose from: {', '.join(FORMATS)}.")
    ending = out.suffix.lower().lstrip(".") if out else ""
    if what == "methods":
        form = form or next((name for name, usual in EXTENSIONS.items() if usual == ending), None)
    elif out and (out.expanduser().is_file() or ending in (*FORMATS["figures"], *EXTENSIONS.values())):
        raise ForecastError(f"The {what} are several files, so --out names a folder. Choose their kind with --format.")
    if form and form not in FORMATS[what]:
        raise ForecastError(f"The formats for {what} are {listed(FORMATS[what])}, not {form}.")
    return form or FORMATS[what][0]


def write_parts(results: Results, what: str, out: Path | None, form: str) -> list[Path]:
    """Write `methods` to a file, or `figures` or `tables` into a folder, and return the files. Unset, in the home."""
    home = results.home
    if what == "methods":
        out = out or home.path / f"methods.{EXTENSIONS[form]}"
        return [_write(home, out, typeset_paragraph(form, redacted(methods(results))).encode())]
    out = out or home.path / what
    if not any(own.board for own in results.types):
        raise ForecastError(f"There are no results to make {what} of. Run `forecast backtest` first.")
    report, written, captions = Report(home, results), [], []
    for name, part in _named(report, Plot if what == "figures" else TableBlock):
        if isinstance(part, Plot):
            written.append(_write(home, out / f"{name}.{form}", figure_file(part, form)))
            written.append(_write_data(home, out / f"{name}.csv", part))
            caption = standalone_caption(results, part.caption, part.alt)
        else:
            rows, omitted = part.rows[:MOST_ROWS], len(part.rows) - MOST_ROWS
            text = typeset_table(form, part.headers, redacted(rows), part.numeric)
            written.append(_write(home, out / f"{name}.{EXTENSIONS[form]}", text.encode()))
            caption = f"{part.caption} {omitted:,} more rows are left out." if omitted > 0 else part.caption
            caption = standalone_caption(results, caption, " ".join(row[part.naming_column] for row in rows))
        captions.append(f"## {name}\n\n{typeset_paragraph('markdown', redacted(f'{part.title}. {caption}'))}")
    return [*written, _write(home, out / f"captions-of-{what}.md", "\n".join(captions).encode())]


def _named(report: Report, kind: type) -> Iterator[tuple[str, Plot | TableBlock]]:
    """Named by section, heading and title, so that a paper's references hold when another figure comes or goes."""
    seen: Counter[str] = Counter()
    for section in report.sections:
        heading = ""
        for block in section.blocks:
            heading = block.text if isinstance(block, Heading) else heading
            for part in block.plots if isinstance(block, Plots) else [block]:
                if isinstance(part, Plot | TableBlock) and isinstance(part, kind) and getattr(part, "rows", True):
                    seen[name := _file_name(section.anchor, heading, part.title)] += 1
                    yield (f"{name}--{seen[name]}" if seen[name] > 1 else name), part


def _file_name(*parts: str) -> str:
    """Only what every file system, and LaTeX's \\includegraphics, takes as it is."""
    plain = (unicodedata.normalize("NFKD", part).encode("ascii", "ignore").decode().lower() for part in parts)
    slugs = dict.fromkeys("-".join(re.findall("[a-z0-9]+", part))[:_LONGEST_NAME].strip("-") for part in plain)
    return "-".join(filter(None, slugs))


def _write_data(home: Home, path: Path, plot: Plot) -> Path:
    rows = pa.Table.from_pylist(list(plot.data))
    rows = rows.select([column for column in rows.column_names if rows[column].null_count < rows.num_rows])
    with drafting(home, path) as draft:
        write_csv(draft, rows.schema, iter(rows.to_batches()))
    return path


def _write(home: Home, path: Path, content: bytes) -> Path:
    with drafting(home, path) as draft:
        draft.write_bytes(content)
    return path
