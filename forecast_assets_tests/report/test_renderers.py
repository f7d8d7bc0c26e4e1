"""One set of blocks, as the terminal, a repr, Dagster's UI and the page show it."""

import os
import subprocess
import sys

from forecast_assets import evaluate
from forecast_assets.report.blocks import NAME, Facts, Heading, Headline, TableBlock, Verbatim, count, signed, table
from forecast_assets.report.leaderboard import summary
from forecast_assets.report.results import Results
from forecast_assets.report.text import markdown, plain_text

BLOCKS = [
    Headline("a|b leads"),
    Facts({"lead of *a*": "$1"}),
    Heading("<b>Table</b>"),
    table(
        "", [{"forecaster": "a|b\x1b", "n": None, "skill": -0.5}], (NAME, count("Cases", "n"), signed("Skill", "skill"))
    ),
    Verbatim("```\n" + "long " * 8),
]


def test_plain_text_has_plain_signs_and_wraps_nothing_that_is_to_be_copied():
    assert plain_text(BLOCKS, 20).splitlines() == [
        *("a|b leads", "  lead of *a*  $1", "", "<b>Table</b>"),
        *("Forecaster    Skill", "----------  -------", "a|b         -0.5000", "", "```", "long " * 8),
    ]


def test_markdown_reads_no_text_as_markup():
    assert markdown(BLOCKS).split("\n\n") == [
        r"**a\|b leads**",
        "| Figure | Value |\n| --- | --- |\n| lead of \\*a\\* | \\$1 |",
        r"**\<b\>Table\</b\>**",
        "| Forecaster | Skill |\n| --- | ---: |\n| a\\|b | \N{MINUS SIGN}0.5000 |",
        "    ```\n    " + "long " * 8,
    ]


def test_the_summary_has_the_pages_table_less_its_widest_columns(crowded):
    def cells(blocks):
        first = next(block for block in blocks if isinstance(block, TableBlock))
        return dict(zip(first.headers, zip(*first.rows, strict=True), strict=True))

    printed, page = cells(summary(Results(crowded.report.home))), cells(crowded.report.sections[1].blocks)
    assert printed == {header: column for header, column in page.items() if header not in ("Dates", "Kind")}


def test_chosen_results_print_as_their_repr_without_matplotlib_or_dagster(crowded):
    home = crowded.report.home.path
    command = [sys.executable, "-X", "importtime", "-m", "forecast_assets", "evaluate", "--forecaster", "small/one"]
    ran = subprocess.run(
        command, env=os.environ | {"FORECAST_HOME": str(home)}, capture_output=True, text=True, check=True
    )
    assert ran.stdout.split() == repr(evaluate(forecasters="small/one", home=home)).split()
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "duckdb" in imported and not imported & {"matplotlib", "dagster"}
