"""Counts and lists of names, as they are written in a sentence."""

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str], most: int = 4) -> str:
    """`a, b and c`. Of more than `most` names, the last few are only counted."""
    shown = list(names)
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} others"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def abridged(text: str, most: int) -> str:
    """One line that keeps both ends, since a traceback gives its cause last."""
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most // 2]} ... {line[-most // 2 :]}"
