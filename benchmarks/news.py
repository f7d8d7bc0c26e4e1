"""What `forecast import news` takes for one more day, on a corpus and on one that is ten times as large.

    python benchmarks/news.py FOLDER [--documents 1000000] [--day 2700] [--words 150] [--forecasts 200]

Each corpus spans half a year, was imported as news, and has cases on every day. The time is the whole command's:
reading, deduplication, storing, indexing, the share of cases that find something, and repeating the searches of the
forecasts that could see the day. That day is first the newest, and then one from the middle, as in a back-fill. The
articles are invented, so no language is detected, which would add the same time on both sides. The corpora are kept
in FOLDER, and each measurement is made on a copy.
"""

import argparse
import shutil
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from archive import configure_model
from corpus import drawer
from measure import FORECAST, Measured, run, typical

from forecast_assets import backtest, import_news, import_questions
from forecast_assets.home import Home
from forecast_assets.sandbox.model_api import in_own_process

FIRST, DAYS, CASES, REPEATS = date(2025, 1, 1), 182, 2000, 3
NEW_DAYS = {"the newest day": DAYS, "an earlier day": DAYS // 2}


def write_day(copy: Path, number: int, articles: int, words: int) -> None:
    draw, rng, day = drawer(number + articles * 1000), np.random.default_rng(number), FIRST + timedelta(days=number)

    def texts(lengths: np.ndarray) -> pa.Array:
        return pc.binary_join(pa.ListArray.from_arrays(np.cumsum([0, *lengths]), draw(lengths.sum())), " ")

    columns = {
        "title": texts(np.full(articles, 6)),
        "date": [day] * articles,
        "url": [f"https://news.example/{number}/{place}" for place in range(articles)],
        "content": texts(1 + (words * rng.lognormal(-0.25, 0.7, articles)).astype(int)),
    }
    (folder := copy / f"{day:%Y/%m/%d}").mkdir(parents=True)
    pq.write_table(pa.table(columns), folder / "articles_b0000.parquet", compression="zstd")


def write_questions(path: Path) -> None:
    draw, start = drawer(3), datetime(FIRST.year, FIRST.month, FIRST.day, tzinfo=UTC)
    with path.open("w") as file:
        print("id,question,as_of,resolved_at,outcome", file=file)
        for number in range(CASES):
            as_of, words = start + timedelta(days=2 + number % DAYS), " ".join(draw(8).to_pylist()).replace(".", "")
            print(f"q{number},Will {words}?,{as_of},{as_of + timedelta(days=5)},{number % 2}", file=file)


def build(home: Path, documents: int, given: argparse.Namespace) -> None:
    """The day in the middle has a file of one article, whose place a full one takes later."""
    write_questions(home / "questions.csv")
    for number in range(DAYS):
        articles = 1 if number in NEW_DAYS.values() else documents // (DAYS - 1)
        write_day(home / "copy", number, articles, given.words)
    with in_own_process(0) as url:
        configure_model(home, url, 8)
        with (home / "forecast.toml").open("a") as settings:
            settings.write('[imports]\nnews_languages = []\ncc_news_url = ""\n')
        import_questions(home / "questions.csv", evaluate=False, home=home)
        import_news(home / "copy", max_gb=1000, home=home)
        backtest("direct[context=corpus]", "mine", limit=given.forecasts, home=home)
    shutil.rmtree(home / "copy")
    Home(home).compact()


def add_day(built: Path, copy: Path) -> Measured:
    home = built.with_name("measured")
    shutil.rmtree(home, ignore_errors=True)
    shutil.copytree(built, home)
    measured = run(home, *FORECAST, "import", "news", "--from", str(copy))
    shutil.rmtree(home)
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--documents", type=int, default=1_000_000, help="The size of the larger corpus.")
    parser.add_argument("--day", type=int, default=2700, help="The new day's articles.")
    parser.add_argument("--words", type=int, default=150, help="The mean length of an article.")
    parser.add_argument("--forecasts", type=int, default=200, help="Stored forecasts that searched the corpus.")
    parser.add_argument("--build", type=int, help="Only build the corpus of this size, in this process.")
    given = parser.parse_args()
    folder = given.folder.resolve() / f"news-{given.words}-{given.forecasts}"
    if given.build:
        build(folder / "unfinished", given.build, given)
        return
    sizes = (given.documents // 10, given.documents)
    for size in (size for size in sizes if not (folder / str(size)).exists()):
        shutil.rmtree(home := folder / "unfinished", ignore_errors=True)
        home.mkdir(parents=True)
        print(f"building {size:>9,} documents  {run(home, sys.executable, *sys.argv, '--build', str(size))}")
        home.rename(folder / str(size))
    for label, number in NEW_DAYS.items():
        shutil.rmtree(copy := folder / "day", ignore_errors=True)
        write_day(copy, number, given.day, given.words)
        runs = [[add_day(folder / str(size), copy) for size in sizes] for _ in range(REPEATS)]
        small, large = (typical(list(measured)) for measured in zip(*runs, strict=True))
        print(f"{label}: {large.output.splitlines()[0]}")
        print(f"  on {sizes[0]:>9,} documents  {small}")
        print(f"  on {sizes[1]:>9,} documents  {large}  {large.beside(small)} (the aim is 1.5 at most)", flush=True)


if __name__ == "__main__":
    main()
