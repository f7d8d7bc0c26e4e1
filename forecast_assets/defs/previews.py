"""Results as the UI shows them: the report's blocks as Markdown, and its plots as pictures."""

from base64 import b64encode
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import dagster as dg

from forecast_assets.report.blocks import Block, Headline
from forecast_assets.report.plots.canvas import Plot
from forecast_assets.report.text import markdown

if TYPE_CHECKING:
    from forecast_assets.evaluation.results import Results


def preview(blocks: Iterable[Block], key: str = "preview", image: str = "") -> dict[str, Any]:
    """Metadata with the blocks under `key`. An opening headline is also the `verdict`, and `image` follows it."""
    first, *rest = blocks
    verdict = {"verdict": first.text} if isinstance(first, Headline) else {}
    return verdict | {key: dg.MetadataValue.md("\n\n".join(filter(None, (markdown([first]), image, markdown(rest)))))}


def image(results: "Results", name: str, plot: Plot | None) -> str:
    """The plot as Markdown, or nothing."""
    if not plot:
        return ""
    from forecast_assets.report.page import picture

    # At the lowest scale, since the run history keeps every one of these.
    return f"![The report's {name} plot](data:image/png;base64,{b64encode(picture(results, plot, scale=1)).decode()})"
