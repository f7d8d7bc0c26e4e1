"""Prints what a forecaster searched for, found and read."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from forecast_assets.cli.output import say
from forecast_assets.utils.phrases import counted

if TYPE_CHECKING:
    from forecast_assets.backtesting.trails import TrailStep

_LONGEST_LINE, _LONGEST_EXCERPT = 110, 300


def print_trail(steps: "Sequence[TrailStep]") -> None:
    say(f"\n--- trail: {counted(len(steps), 'tool call')}, in full in the view tool_calls")
    for step in steps:
        called = f"{step.number}. {f'({step.sample}) ' if step.sample else ''}{step.tool} {_cut(step.asked)}"
        if step.result is not None:
            say(f"{called}\n   {'failed: ' * step.failed}{_cut(step.result, _LONGEST_EXCERPT)}")
        elif step.tool == "read":
            (page,) = step.documents
            say(f"{called}: {_cut(page['title'])} {page['url']}".rstrip(": "))
            say(f"   {_cut(page['text'], _LONGEST_EXCERPT)}")
        else:
            say(f"{called}: {counted(len(step.documents), 'hit')}")
            for hit in step.documents:
                day = hit["captured_at"][:10] + " UNPROVEN" * (not hit["proven"])
                say(f"   {hit['document_id']}  {day}  {_cut(hit['title'] or hit['text'], 70)}")


def _cut(text: str, most: int = _LONGEST_LINE) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 3]}..."
