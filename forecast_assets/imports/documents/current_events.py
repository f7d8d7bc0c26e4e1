"""Reads the news items out of the wikitext of one of Wikipedia's Current events pages."""

import re
from dataclasses import dataclass
from datetime import date

import mwparserfromhell

_MONTHS = "January February March April May June July August September October November December"
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_BULLET = re.compile(r"^[ \t]*(\*+)(.*)$", re.MULTILINE)
# How many of a template's arguments are its text. Any other shows them all, as {{USS|Nimitz}} does.
_ARGUMENTS_SHOWN = {"convert": 2, "cvt": 2, "ill": 1, "interlanguage link": 1, "efn": 0, "cn": 0, "current events": 0}


@dataclass(frozen=True)
class NewsItem:
    topics: tuple[str, ...]
    text: str


def page_title(day: date) -> str:
    return f"Portal:Current_events/{day.year}_{_MONTHS.split()[day.month - 1]}_{day.day}"


def news_items(wikitext: str) -> list[NewsItem]:
    """The bullets that cite a source or have none below them, each with the topics that it is listed under."""
    bullets = [(len(stars), line) for stars, line in _BULLET.findall(_COMMENT.sub("", wikitext))]
    items: list[NewsItem] = []
    above: dict[int, str] = {}
    for (depth, line), (next_depth, _) in zip(bullets, [*bullets[1:], (0, "")], strict=False):
        above = {level: topic for level, topic in above.items() if level < depth}
        text = _plain(line)
        if next_depth > depth and "[http" not in line:
            above[depth] = text
        elif text:
            items.append(NewsItem(tuple(filter(None, above.values())), text))
    return items


def _plain(line: str) -> str:
    """Templates are never expanded, since Wikipedia would fill them in as they stand today."""
    code = mwparserfromhell.parse(line)
    for tag in code.filter_tags(recursive=False, matches=lambda tag: tag.tag == "ref"):
        code.remove(tag)
    for template in reversed(code.filter_templates()):
        arguments = [str(argument.value) for argument in template.params if not argument.showkey]
        code.replace(template, " ".join(arguments[: _ARGUMENTS_SHOWN.get(template.name.strip().lower())]))
    # The last item may end with the braces of the template that holds the whole page.
    return " ".join(code.strip_code().split()).removesuffix("}}").strip()
