"""The shared retry policy, rate limit and repair of text."""

import asyncio
import time
from itertools import pairwise

import pytest

from forecast_assets.utils.services import RateLimit, TemporaryError, backoffs, retry_after, retrying
from forecast_assets.utils.unicode import parse_json


def test_waits_double_up_to_a_limit():
    longest = [0.5, 1, 2, 4, 8, 16, 30, 30, 30]
    assert all(most / 2 <= wait <= most for wait, most in zip(backoffs(10, 0.5), longest, strict=True))


def test_a_server_can_lengthen_a_wait_but_not_for_hours(monkeypatch):
    slept, pauses = [], iter([0, 7, 9000])
    monkeypatch.setattr(time, "sleep", slept.append)

    def fail():
        raise TemporaryError("busy", next(pauses))

    with pytest.raises(TemporaryError):
        retrying([1, 2, 3, 4])(fail)
    assert slept == [1, 7]


@pytest.mark.parametrize(
    ("headers", "seconds"), [({"retry-after": "7"}, 7), ({"retry-after-ms": "250"}, 0.25), ({"retry-after": "soon"}, 0)]
)
def test_retry_after_is_read(headers, seconds):
    assert retry_after(headers) == seconds


def test_tasks_take_turns():
    limit = RateLimit(0.02)

    async def all_start():
        await asyncio.gather(*(limit.wait_async() for _ in range(6)))

    began = time.monotonic()
    asyncio.run(all_start())
    assert time.monotonic() - began >= 0.099


def test_limits_that_share_a_file_are_one_limit(tmp_path):
    limits, times = [RateLimit(0.03, tmp_path / "who wins?" / "limit.sqlite") for _ in range(2)], []
    for limit in limits * 2:
        times.append(time.time())
        limit.wait()
    times.append(time.time())
    for limit in limits:
        limit.close()
    assert all(later - earlier >= 0.029 for earlier, later in pairwise(times[::2]))


def test_half_an_emoji_or_a_stray_byte_costs_only_itself():
    assert parse_json(b'{"ferry \\ud83d": ["\\ud83d\\udea2", "a\xff"]}') == {"ferry ?": ["🚢", "a\ufffd"]}
