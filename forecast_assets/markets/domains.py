"""Sorts events into nine domains: by the exchange's own topics where it has any, or else by words in the title."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

# Topics and titles share one vocabulary. On a tie the earlier domain wins, so the narrower ones come first.
_WORDS = {
    "Sports": """sport nba nfl mlb nhl wnba ncaa ufc fifa uefa f1 football soccer basketball baseball hockey tennis golf
        cricket rugby boxing chess esport olympic olympics playoff league championship tournament wimbledon prix
        quarterback touchdown semifinal superbowl bowl cup vs""",
    "Climate & Weather": """climate weather temperature hurricane rain rainfall snow snowfall tornado storm earthquake
        wildfire drought flood emission hottest warmest warming environment arctic volcano""",
    "Health": """health covid pandemic vaccine measles flu virus disease outbreak fda cdc cancer medicine h5n1 ebola
        drug epidemic""",
    "Entertainment": """entertainment culture movie film oscar emmy grammy album song billboard spotify netflix tv music
        celebrity actor actress eurovision gaming gta youtube anime office festival""",
    "Economics": """economics economy economic inflation cpi gdp unemployment fed fomc ecb recession tariff payroll jobs
        interest rates bank wage mortgage gas""",
    "Finance": """finance financial financials crypto bitcoin btc ethereum eth solana stock nasdaq dow s&p ipo earnings
        company companies business commodities gold oil treasury etf valuation shares acquire""",
    "Science & Technology": """science technology tech ai artificial agi llm gpt openai anthropic chatgpt gemini claude
        space spacex starship nasa rocket satellite orbit moon mars quantum robot iphone software computing physics
        math fusion""",
    "Politics": """politics political geopolitics world election president presidential senate congress parliament
        minister governor mayor democrat democratic republican trump biden putin vote primary nominee impeach
        impeached ceasefire war nato ukraine israel iran sanction cabinet supreme law""",
}
_DOMAIN_OF = {word: domain for domain, words in _WORDS.items() for word in words.split()}
# As a topic this means world affairs. In a title it means nothing.
_ONLY_IN_TOPICS = {"world"}
_WORD = re.compile(r"[a-z0-9&]+")


def domain_of(topics: tuple[str, ...], title: str) -> str:
    return _by_topics(topics) or _by_words(set(_WORD.findall(title.lower())) - _ONLY_IN_TOPICS) or "Other"


@lru_cache(maxsize=4096)
def _by_topics(topics: tuple[str, ...]) -> str | None:
    return _by_words(_WORD.findall(" ".join(topics).lower()))


def _by_words(words: Iterable[str]) -> str | None:
    votes = Counter(
        domain for word in words if (domain := _DOMAIN_OF.get(word) or _DOMAIN_OF.get(word.removesuffix("s")))
    )
    return max(_WORDS, key=votes.__getitem__) if votes else None
