"""Stores a folder of ForecastBench's files as one batch."""

from dataclasses import dataclass
from pathlib import Path

from forecast_assets.backtesting.cases import case_id
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.forecastbench.forecast_set import read_forecast_set
from forecast_assets.imports.forecastbench.format import ORIGIN, SUPERFORECASTERS_FILE, is_lfs_pointer
from forecast_assets.imports.forecastbench.questions import Questions
from forecast_assets.imports.forecastbench.resolutions import Resolutions
from forecast_assets.store.store import Batch
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.markets import EVENTS, MARKETS, PRICES, RESOLUTION_CHECKS, RESOLUTIONS
from forecast_assets.utils.clock import end_of
from forecast_assets.utils.progress import notice

# A series' long notes are repeated in each of its markets, so the whole table would take much memory.
_WORDINGS_PER_FILE = 10_000


@dataclass(frozen=True)
class ImportedRounds:
    rounds: int
    markets: int
    combinations_skipped: int


def import_forecastbench(home: Home, folder: Path | None = None) -> ImportedRounds:
    """Import a clone of the datasets' repository, or else download the public rounds. All or nothing."""
    if home.synthetic:
        raise ForecastError("This home belongs to the sandbox, and real data stays out of it. Set FORECAST_HOME.")
    if folder is None:
        from forecast_assets.imports.forecastbench.download import download

        folder = home.data / "downloads" / "forecastbench"
        download(home.settings.imports.forecastbench_url, folder, home.now().date())
    datasets = folder / "datasets" if (folder / "datasets").is_dir() else folder

    questions, resolutions = Questions(), Resolutions()
    # The pattern leaves out latest-llm.json, which is a link to one of the others.
    for path in sorted(datasets.glob("question_sets/[0-9]*.json")):
        questions.read(path)
    if not questions.rounds:
        raise ForecastError(f"{folder} has no datasets/question_sets/*.json. Give a clone of forecastbench-datasets.")
    for path in sorted(datasets.glob("resolution_sets/[0-9]*.json")):
        resolutions.read(path)

    with home.store.batch(ORIGIN, f"{len(questions.rounds)} rounds to {max(questions.rounds)}") as batch:
        batch.add(EVENTS, questions.events)
        _add_markets(batch, questions)
        batch.add(PRICES, questions.prices)
        batch.add(CASE_TIMES, questions.case_times)
        _add_resolutions(batch, questions, resolutions)
        _add_superforecasters(batch, questions, datasets / SUPERFORECASTERS_FILE)
    return ImportedRounds(
        len(questions.rounds), len({m["market_id"] for m in questions.markets}), questions.combinations
    )


def _add_markets(batch: Batch, questions: Questions) -> None:
    # The human round repeats questions of the round for models.
    wordings = list({(row["market_id"], row["known_at"]): row for row in questions.markets}.values())
    for start in range(0, len(wordings), _WORDINGS_PER_FILE):
        batch.add(MARKETS, wordings[start : start + _WORDINGS_PER_FILE])


def _add_resolutions(batch: Batch, questions: Questions, resolutions: Resolutions) -> None:
    def markets(view: str, origin: str) -> set[str]:
        return set(batch.store.query(f"SELECT market_id FROM {view} WHERE origin = ?", [origin])[0].to_pylist())

    asked = {row["market_id"] for row in questions.case_times} | markets("case_times", ORIGIN)
    # The exchange's own word, where it was captured, is more exact and more recent.
    wanted = asked - markets("resolution_states", "capture")
    batch.add(RESOLUTIONS, [row for market, row in resolutions.settled.items() if market in wanted])
    if day := resolutions.checked_on:
        check = {"origin": ORIGIN, "checked_at": end_of(day), "known_at": end_of(day)}
        batch.add(RESOLUTION_CHECKS, [check | {"source": s} for s in sorted({e["source"] for e in questions.events})])


def _add_superforecasters(batch: Batch, questions: Questions, path: Path) -> None:
    if not path.exists() or is_lfs_pointer(path):
        notice(f"The superforecasters are left out: {path.name} is missing, or is a Git LFS pointer.")
        return
    asked = {case_id(row["market_id"], row["as_of"]) for row in questions.case_times}
    read_forecast_set(path).store(batch, "superforecasters", asked)
