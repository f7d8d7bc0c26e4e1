"""Sorts rows, or anything else, into lists by a key."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any, TypeVar

T = TypeVar("T")


def grouped(items: Iterable[T], key: str | Callable[[T], Any], *columns: str) -> dict[Any, list[T]]:
    """In order of first appearance: by a function of each item, by one column's value, or by a tuple of several."""
    key_of: Callable[[Any], Any] = key if callable(key) else itemgetter(key, *columns)
    groups: dict[Any, list[T]] = {}
    for item in items:
        groups.setdefault(key_of(item), []).append(item)
    return groups
