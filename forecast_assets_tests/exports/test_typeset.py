from datetime import datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from forecast_assets.exports.typeset import latex_text, typeset_paragraph, typeset_table
from forecast_assets.utils.safe_text import terminal_safe
from forecast_assets_tests.exports.latex import compile_latex

NAMES = [
    "my_bot/direct[top_p=0.9]",
    "100% R&D #1 $5 {x} ~y^2",
    r"\input{missing} \\ <a|b>",
    '[first] *star* "q" `t` a--b',
    "*José Müller, Dvořák, Łukasz, Þór, Nguyễn",
    "β-Σ 模型 Иван 🙂 € ≥ \u202e\x1b[2J",
    "a long question " * 40,
]


def test_latex_compiles_whatever_the_names_hold(tmp_path):
    every = "".join(map(chr, (*range(0x500), *range(0x1E00, 0x2300))))
    names = typeset_table("latex", ["fore_caster & co", "%"], [(name, -0.5) for name in NAMES])
    compile_latex(tmp_path, names, typeset_paragraph("latex", " ".join(every)), typeset_table("latex", ["a"], []))
    compile_latex(tmp_path, names, names, preamble=r"\usepackage{booktabs}")


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("a_b 5% R&D", r"a\_b 5\% R\&D"),
        ("e\u0301 é β", r"\'{e} \'{e} $\beta$"),
        ("\\x\n\n--", r"\textbackslash{}x -{}-"),
        ("模", r"\unicodechar{模}{6A21}"),
    ],
)
def test_latex_prints_the_text_itself(text, latex):
    assert latex_text(text) == latex


@given(st.text("\\`*_[]<>|!&~$#;()a1 \n\x1b模"))
def test_a_markdown_cell_reads_back_as_its_text(text):
    tokens = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(typeset_table("markdown", "ab", [(text, 1)]))
    )
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for cell in cells for part in cell} == {"text"}
    shown = ["".join(part.content for part in cell) for cell in cells]
    assert shown == ["a", "b", " ".join(terminal_safe(text).split()), "1"]


def test_numbers_are_rounded_and_aligned_but_never_shown_as_a_false_zero():
    rows = [("x", 0.123456, 1e-9, True, datetime(2025, 3, 1)), (None, -2.0, Decimal("1.5"), False, None)]
    assert typeset_table("markdown", "abcde", rows).splitlines()[1:] == [
        "| --- | ---: | ---: | --- | --- |",
        "| x | 0.1235 | 1.0e−09 | yes | 2025-03-01 |",
        "| – | −2.0000 | 1.5 | no | – |",
    ]


def test_the_commands_write_the_same_table(forecast, tmp_path):
    query = "SELECT 'a_b' AS name, 0.25::DOUBLE AS brier, [1] AS listed"
    for form, ending in (("latex", "tex"), ("markdown", "md")):
        forecast("export", query, "--out", out := tmp_path / f"table.{ending}")
        assert forecast("sql", query, "--format", form).out == out.read_text()
        assert r"a\_b" in out.read_text() and "0.2500" in out.read_text()
