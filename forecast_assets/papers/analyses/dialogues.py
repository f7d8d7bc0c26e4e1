"""The CORE-style score of dialogues: (H / ln K) (1 - R) (1 - S). The formula is this project's own."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import orjson

from forecast_assets.errors import ForecastError
from forecast_assets.papers.analyses.study import StudiedForecaster, Study
from forecast_assets.store.schema import Row
from forecast_assets.utils.hashing import digest

# A conversation has 240 utterances, and embedding is by far the slowest step of any analysis.
MOST_FORECASTS = 100
MOST_UTTERANCES = 5000
FIGURES = ("score", "diversity", "repetition", "stagnation", "zipf_exponent", "heaps_exponent")

Dialogues = Sequence[Sequence[str]]


def dialogue_scores(study: Study) -> list[Row]:
    columns = "* EXCLUDE (known_at, recorded_at, batch_id)"
    stored = {row["inputs"]: row for row in study.home.store.rows(f"SELECT {columns} FROM dialogue_scores")}
    rows = []
    for subject in study.conversations:
        sample = _sample(study, subject)
        inputs = digest(subject.name, sample, study.home.settings.context.embeddings.model_dump(mode="json"))
        known = stored.get(inputs)
        labels = {"forecaster": subject.name, "model": subject.model, "inputs": inputs}
        rows.append(known if known and not known["reason"] else labels | _rated(study, sample))
    return rows


def core_style(dialogues: Dialogues, embed: Callable[[Sequence[str]], np.ndarray]) -> dict[str, float] | None:
    """The score and factors of one forecast's dialogues, or None if too little was said. `embed` gives unit rows."""
    utterances = [utterance for dialogue in dialogues for utterance in dialogue]
    words = [re.findall(r"\w+", utterance.lower()) for utterance in utterances]
    trigrams = [gram for said in words for gram in zip(said, said[1:], said[2:], strict=False)]
    ends = np.cumsum([0, *map(len, dialogues)])
    followed = np.array([place for start, end in pairwise(ends) for place in range(start, end - 1)])
    if not trigrams or not len(followed):
        return None
    vectors = embed(utterances)
    diversity = _diversity(vectors)
    repetition = 1 - len(set(trigrams)) / len(trigrams)
    stagnation = float(np.clip((vectors[followed] * vectors[followed + 1]).sum(axis=1).mean(), 0, 1))
    score = diversity * (1 - repetition) * (1 - stagnation)
    exponents = _exponents([word for said in words for word in said])
    return dict(zip(FIGURES, (score, diversity, repetition, stagnation, *exponents), strict=True))


def _sample(study: Study, subject: StudiedForecaster) -> list[Dialogues]:
    """Whole forecasts, in the order of a hash, so that new cases seldom change the sample."""
    at = subject.answers.at
    order = np.argsort([digest(case) for case in study.column("case_id", at)])
    stored = study.details(subject, "details->'dialogues' AS dialogues", at[order[:MOST_FORECASTS]])
    by_place = dict(zip(stored["place"].to_pylist(), stored["dialogues"].to_pylist(), strict=True))
    sample: list[Dialogues] = []
    said = 0
    for place in at[order[:MOST_FORECASTS]]:
        if by_place.get(place) and said < MOST_UTTERANCES:
            sample.append([dialogue["utterances"] for dialogue in orjson.loads(by_place[place])])
            said += sum(map(len, sample[-1]))
    return sample


def _rated(study: Study, sample: list[Dialogues]) -> Row:
    from forecast_assets.context.embeddings import embedder

    unrated = {"forecasts": 0, "utterances": 0}
    if not sample:
        return unrated | {"reason": "too little data: no scored forecast has a dialogue"}
    embed = embedder(study.home)
    try:
        rated = [(dialogues, found) for dialogues in sample if (found := core_style(dialogues, embed))]
    except ForecastError as error:
        return unrated | {"reason": str(error)}
    if not rated:
        return unrated | {"reason": "too little data: no dialogue has two utterances and three words in a row"}
    return {
        "forecasts": len(rated),
        "utterances": sum(len(dialogue) for dialogues, _ in rated for dialogue in dialogues),
        "embeddings": embed.name,
        **{name: float(np.mean([found[name] for _, found in rated])) for name in FIGURES},
    }


def _diversity(vectors: np.ndarray) -> float:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    clusters = max(2, math.isqrt(len(vectors)))
    with warnings.catch_warnings():
        # Agents that repeat each other leave clusters empty, which is what is being measured.
        warnings.simplefilter("ignore", ConvergenceWarning)
        labels = KMeans(clusters, n_init=1, random_state=0).fit_predict(vectors)
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(shares @ np.log(1 / shares)) / math.log(clusters)


def _exponents(words: list[str]) -> tuple[float, float]:
    """Zipf's and Heaps'."""
    frequencies = sorted(Counter(words).values(), reverse=True)
    first_uses = np.unique(words, return_index=True)[1]
    vocabulary = np.cumsum(np.bincount(first_uses, minlength=len(words)))
    return -_log_log_slope(np.array(frequencies)), _log_log_slope(vocabulary)


def _log_log_slope(values: np.ndarray) -> float:
    return float(np.polyfit(np.log(np.arange(1, len(values) + 1)), np.log(values), 1)[0]) if len(values) > 1 else 0.0
