"""The report's figures, tables and methods as files for a paper."""

import csv

import pytest

from forecast_assets import export_results
from forecast_assets.home import Home
from forecast_assets.report.publishing import write_parts
from forecast_assets.report.results import Results
from forecast_assets.store.seals import verify
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question
from forecast_assets_tests.exports.latex import compile_latex

ODD = "R&D_bot/100%"


@pytest.fixture
def home(home_path):
    home = Home(home_path)
    cases = add_questions(home, [question(f"q{n}", outcome=n % 2, price=0.5, as_of=day(n)) for n in range(60)])
    add_forecasts(home, ODD, {case: 0.2 + 0.6 * (n % 2) for n, case in enumerate(cases)})
    add_forecasts(home, "m/poor", {case: 0.3 + n / 200 for n, case in enumerate(cases[:50])})
    return home


def test_each_figure_comes_with_its_data_and_its_caption_apart(home, forecast, tmp_path):
    assert "captions-of-figures.md" in forecast("export", "figures", "--out", tmp_path / "out").out
    figures = sorted((tmp_path / "out").glob("*.svg"))
    captions = (tmp_path / "out" / "captions-of-figures.md").read_text(encoding="utf-8")
    assert len(figures) >= 3
    for figure in figures:
        assert len(figure.with_suffix(".csv").read_text(encoding="utf-8").splitlines()) > 1
        assert f"## {figure.stem}\n" in captions
        assert "matured cases" not in figure.read_text(encoding="utf-8")
    (skill,) = (tmp_path / "out").glob("leaderboard*.csv")
    rows = list(csv.reader(skill.read_text(encoding="utf-8").splitlines()))
    assert (rows[1][0], float(rows[1][1])) == (ODD, pytest.approx(0.25 - 0.04))


def test_the_tables_figures_and_methods_make_a_paper_that_compiles(home, tmp_path):
    (methods,) = export_results("methods", tmp_path / "methods.tex")
    results = Results(home)
    tables = [file for file in write_parts(results, "tables", tmp_path, "latex") if file.suffix == ".tex"]
    figures = [file for file in write_parts(results, "figures", tmp_path, "pdf") if file.suffix == ".pdf"]
    assert any(r"R\&D\_bot/100\%" in table.read_text(encoding="utf-8") for table in tables)
    parts = [rf"\input{{{file.name}}}" for file in (methods, *tables)]
    parts += [rf"\includegraphics{{{file.name}}}" for file in figures]
    compile_latex(tmp_path, *parts, preamble=r"\usepackage{graphicx}")


def test_the_methods_state_the_cases_exclusions_test_and_seal(home, forecast):
    forecast("export", "methods", "--where", "market_id <> 'test:q0'", "--forecaster", "m/poor")
    text = (home.path / "methods.md").read_text(encoding="utf-8").replace("\\", "")
    assert "We scored 1 forecaster on 49 yes/no cases in 49 events" in text
    assert "Only cases where market_id <> 'test:q0' were chosen." in text.replace("&lt;", "<").replace("&gt;", ">")
    assert "leaving out 10 (not run: 10)" in text
    assert not verify(home.store, text.split()[-1].rstrip(".")).problems


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("figures", "--format", "latex"), "svg, pdf and png"),
        (("tables", "--out", "one.tex"), "names a folder"),
        (("leaderboard", "--format", "svg"), "Only the report's figures"),
        (("leaderboard", "--split", "dev"), "To filter a view"),
        (("methods",), "no scored forecasts to describe"),
    ],
)
def test_what_cannot_be_written_is_refused_with_the_cause(forecast, arguments, cause):
    assert cause in forecast("export", *arguments, fails=True).err
