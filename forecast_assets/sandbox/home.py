"""The sandbox's own home: its clock, its settings, and the servers that those point at."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from filelock import FileLock, Timeout

from forecast_assets.errors import ForecastError
from forecast_assets.home import SANDBOX_FILE, Home
from forecast_assets.sandbox.exchanges import Exchanges
from forecast_assets.sandbox.forecasters import CAREFUL, HASTY, READER, SKILLS, answer
from forecast_assets.sandbox.lifelike import LifelikeWorld
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.sandbox.news import NewsArchives
from forecast_assets.sandbox.server import LoopbackServer
from forecast_assets.sandbox.web import ImitationWeb
from forecast_assets.sandbox.world import START, World
from forecast_assets.settings import FILE_NAME, Settings
from forecast_assets.store.files import write_whole
from forecast_assets.utils.clock import as_utc, utc_now
from forecast_assets.utils.phrases import counted

# The clock is set to this hour, so that a day's work ends before midnight.
MORNING = timedelta(hours=6)
WITH_SNAPSHOTS = "with-snapshots"


@dataclass
class Sandbox:
    home: Home
    exchanges: Exchanges
    web: ImitationWeb
    models: ModelApi
    news: NewsArchives


def sandbox_in(parent: Home, past_weeks: int | None = None) -> Path:
    """The folder `sandbox` in an ordinary home, created if missing. Inside a sandbox's home, that home itself.

    With `past_weeks`, a new sandbox has a lifelike world, whose exchanges and news began that long before its clock.
    """
    path = parent.path if (parent.path / SANDBOX_FILE).exists() else parent.path / "sandbox"
    if not (path / SANDBOX_FILE).exists():
        if path.exists() and (path.is_file() or any(path.iterdir())):
            raise ForecastError(f"{path} exists and is not a sandbox, so it was left as it is. Move it away first.")
        _update(path, offset_seconds=(START + MORNING - utc_now()).total_seconds(), past_weeks=past_weeks)
    if past_weeks not in (None, has := _state(path).get("past_weeks")):
        past = f"a past of {counted(has, 'week')}" if has else "no past"
        raise ForecastError(
            f"The sandbox in {path} began with {past}, which cannot change. "
            "Delete that folder to start again, or use another home."
        )
    return path


def world_of(path: Path) -> World:
    weeks = _state(path).get("past_weeks")
    return LifelikeWorld(start=START - timedelta(weeks=weeks)) if weeks else World()


def set_clock(path: Path, moment: datetime) -> None:
    """Make it `moment` in this home. The clock runs on from there."""
    _update(path, offset_seconds=(moment - utc_now()).total_seconds())


def advance(path: Path, days: float) -> datetime:
    now = _clock_of(path).now()
    left = utc_now() - now
    if not 0 <= days <= left / timedelta(days=1):
        raise ForecastError(f"The sandbox's clock only goes forward, and at most {left.days} days: to the real time.")
    set_clock(path, now + timedelta(days=days))
    return now + timedelta(days=days)


@contextmanager
def serving(path: Path, world: World | None = None) -> Iterator[Sandbox]:
    """Run the exchanges, the web, the models and the news, on the ports that they had before where those are free."""
    world, now = world or world_of(path), _clock_of(path).now
    exchanges, web, models = Exchanges(world, now), ImitationWeb(world, now), ModelApi(partial(answer, world))
    news = NewsArchives(world, now)
    servers: dict[str, LoopbackServer] = {"exchanges": exchanges, "web": web, "models": models, "news": news}
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path / ".serving.lock", timeout=0))
        except Timeout:
            raise ForecastError(f"Another process is serving the sandbox in {path}. Stop it first.") from None
        before = _state(path).get("ports", {})
        for name, server in servers.items():
            try:
                server.port = before.get(name, 0)
                server.start()
            except OSError:
                server.port = 0
                server.start()
            stack.callback(server.stop)
        file = path / FILE_NAME
        if file.exists():
            moved = {str(port): str(servers[name].port) for name, port in before.items()}
            text = re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda port: moved.get(port[0], port[0]), file.read_text("utf-8"))
        else:
            text = "## SYNTHETIC: the sandbox's settings.\n" + as_toml(_settings(exchanges, web, models, news))
        write_whole(file, text.encode())
        _update(path, ports={name: server.port for name, server in servers.items()})
        yield Sandbox(Home(path), exchanges, web, models, news)


def true_gap(sandbox: Sandbox, better: str, worse: str) -> float:
    """The expected lead in Brier on the binary cases on which both were scored, by the world's true probabilities."""
    sql = """
        SELECT a.market_id, a.as_of, a.probability AS better, b.probability AS worse
        FROM scores a JOIN scores b USING (case_id) WHERE a.forecaster = ? AND b.forecaster = ?
    """
    gaps = []
    for row in sandbox.home.store.rows(sql, [better, worse]):
        if market := sandbox.exchanges.world.market(row["market_id"]):
            truth = market.probability(as_utc(row["as_of"]))
            gaps.append((row["worse"] - truth) ** 2 - (row["better"] - truth) ** 2)
    return fmean(gaps)


def as_toml(tables: Mapping[str, Any], name: str = "") -> str:
    """Nested tables of plain values and lists, which JSON and TOML write alike."""
    inner = {key: value for key, value in tables.items() if isinstance(value, Mapping)}
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in tables.items() if key not in inner]
    header = f"\n[{name}]\n" if name and lines else ""
    return header + "".join(lines) + "".join(as_toml(t, f"{name}.{key}".lstrip(".")) for key, t in inner.items())


def _settings(exchanges: Exchanges, web: ImitationWeb, models: ModelApi, news: NewsArchives) -> dict[str, Any]:
    world = exchanges.world
    served = {"base_url": models.base_url, "released": f"{min(world.start, START).year - 1}-01-01"}
    # Only a world with a past has news to read on its first day.
    names = (*SKILLS, READER, CAREFUL, HASTY) if world.start < START else (*SKILLS, READER)
    free = {"usd_per_million_input": 0, "usd_per_million_output": 0}
    sources = exchanges.source_settings
    if "metaculus" in sources:
        sources["metaculus"]["numeric"] = True
    return {
        "models": {name: {"model": name} | served | free for name in names},
        "strategies": {WITH_SNAPSHOTS: {"kind": "direct", "context": "extractive"}},
        "sources": {"manifold": {"enabled": False}} | sources,
        "context": web.context_settings,
        "imports": news.import_settings,
    }


def _clock_of(path: Path) -> Home:
    return Home(path, Settings())


def _state(path: Path) -> dict[str, Any]:
    return json.loads((path / SANDBOX_FILE).read_bytes()) if (path / SANDBOX_FILE).exists() else {}


def _update(path: Path, **changes: Any) -> None:
    write_whole(path / SANDBOX_FILE, json.dumps(_state(path) | changes).encode())
