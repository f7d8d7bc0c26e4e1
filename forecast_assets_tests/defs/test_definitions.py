"""The graph as a whole: its names, its descriptions and how it uses Dagster."""

import re
from pathlib import Path

import dagster as dg
import pytest

import forecast_assets
from forecast_assets.definitions import definitions
from forecast_assets.home import Home
from forecast_assets.store.tables.cases import CASES
from forecast_assets_tests.archives import add_questions, question

# The names in the first release. Never remove one.
RELEASED = {
    "assets": """
        adjusted_scores analyses audits capture_complete cases comparisons context_ensemble convergence
        conversation_rounds conversation_topics dialogue_scores due_forecasts events explanations final_prompts
        forecastbench forecasts funnel granularity_contrasts largest_errors leaderboard markets prices prompt_length
        prompt_terms prompt_versions reflection_controls reflection_ranking reliability report resolutions round_trend
        shrinkage slices snapshot_model snapshots staleness_points staleness_trend sweeps user_files
    """,
    "jobs": """
        backtest backtest_due capture daily evaluate import_file import_forecastbench import_inbox prepare_cases report
        resolve snapshot
    """,
    "sensors": "catch_up configured_forecasters failure_alert inbox new_settlements old_run_logs",
    "schedules": "daily_capture",
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    return definitions(Home(tmp_path_factory.mktemp("home")))


def test_the_definitions_load_and_every_dependency_is_declared(loaded):
    dg.Definitions.validate_loadable(loaded)
    assert {key.to_user_string() for key in loaded.resolve_asset_graph().external_asset_keys} == {"backtest_status"}


def test_the_cases_are_built_after_every_import(loaded):
    graph = loaded.resolve_asset_graph()
    imports = {node.key for node in graph.asset_nodes if node.group_name == "imports"}
    assert dg.AssetKey("news") in imports and imports <= graph.get(dg.AssetKey("cases")).parent_keys


def test_every_released_name_still_resolves(loaded):
    resolve = {
        "assets": lambda name: loaded.resolve_assets_def(name).is_materializable,
        "jobs": loaded.resolve_job_def,
        "sensors": loaded.resolve_sensor_def,
        "schedules": loaded.resolve_schedule_def,
    }
    assert all(resolve[kind](name) for kind, names in RELEASED.items() for name in names.split())


def test_every_definition_says_what_it_is_for(loaded):
    named = {spec.key.to_user_string(): spec for spec in loaded.resolve_all_asset_specs()}
    named |= {f"check {spec.name}": spec for checks in loaded.asset_checks for spec in checks.check_specs}
    named |= {f"job {each.name}": each for each in (*loaded.jobs, *loaded.sensors, *loaded.schedules)}
    assert [name for name, each in named.items() if len(each.description or "") < 20] == []
    # A table's own text describes one of its rows.
    assert [name for name, each in named.items() if re.match(r"(A|An|One) (?!self)", each.description)] == []


def test_every_step_shows_a_product_error_plainly(loaded):
    steps = [each.op for each in (*loaded.assets, *loaded.asset_checks) if getattr(each, "is_executable", False)]
    written_in = {step.name: Path(step.compute_fn.decorated_fn.__code__.co_filename).name for step in steps}
    assert [name for name, file in written_in.items() if file != "steps.py"] == [], "these lack @step"


def test_a_tables_columns_are_published_and_the_papers_have_their_own_group(loaded):
    specs = {spec.key.to_user_string(): spec for spec in loaded.resolve_all_asset_specs()}
    published = specs["cases"].metadata["dagster/column_schema"].columns
    assert [(c.name, c.description) for c in published] == [(c.name, c.doc) for c in CASES.all_columns]
    assert (specs["leaderboard"].group_name, specs["sweeps"].group_name) == ("evaluation", "papers")


def test_the_manual_draws_the_real_graph(loaded):
    graph = loaded.resolve_asset_graph()
    real = {
        (graph.get(parent).group_name, node.group_name) for node in graph.asset_nodes for parent in node.parent_keys
    }
    lines = re.findall(r"(\w+) --> (.*)", (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8"))
    drawn = {(group, after) for group, following in lines for after in following.split(" & ")}
    assert drawn == {(group, after) for group, after in real if group != after}


def test_only_the_workers_and_the_ui_import_a_private_part_of_dagster():
    package = Path(forecast_assets.__file__).parent
    private = re.compile(r"^\s*(from|import) dagster\w*\._", re.MULTILINE)
    found = {file.parent.name for file in package.rglob("*.py") if private.search(file.read_text("utf-8"))}
    assert found == {"workers", "ui"}


def test_the_manuals_own_asset_queries_the_views(home):
    page = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    names = {}
    exec(page.split("```python\n")[1].split("```")[0], names)

    add_questions(home, [question("a", outcome=1), question("b", outcome=0), question("open")])
    job = names["defs"].resolve_implicit_global_asset_job_def()
    (made,) = job.execute_in_process(asset_selection=[names["settled_cases"].key]).get_asset_materialization_events()
    assert made.materialization.metadata["cases"].value == 2
