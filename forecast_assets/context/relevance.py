"""How close texts are to an event: by TF-IDF to rank pages, and by embedding for passages and snapshots."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from forecast_assets.context.embeddings import LEXICAL, Embedder
from forecast_assets.errors import ForecastError
from forecast_assets.utils.progress import notice

_VECTORS_REMEMBERED = 4000


def tfidf_cosines(subject: str, texts: Sequence[str]) -> list[float]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    try:
        vectors = TfidfVectorizer(stop_words="english").fit_transform([subject, *texts])
    except ValueError:  # None of the texts has a word.
        return [0.0] * len(texts)
    return (vectors[1:] @ vectors[0].T).toarray().ravel().tolist()


class Relevance:
    """Does the arithmetic on threads of its own, so that downloads go on meanwhile."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._ranking = ThreadPoolExecutor(1, "ranking")
        self._embedding = ThreadPoolExecutor(1, "embedding")
        # An event's queries find many of the same passages.
        self._vectors: dict[str, np.ndarray] = {}

    def close(self) -> None:
        self._ranking.shutdown(cancel_futures=True)
        self._embedding.shutdown(cancel_futures=True)

    async def by_words(self, subject: str, texts: Sequence[str]) -> list[float]:
        return await asyncio.wrap_future(self._ranking.submit(tfidf_cosines, subject, texts)) if texts else []

    async def by_meaning(self, subject: str, texts: Sequence[str]) -> tuple[list[float], str]:
        """Each text's cosine with the subject, and the name of the embedder that gave them."""
        if not texts:
            return [], self._embedder.name
        return await asyncio.wrap_future(self._embedding.submit(self._cosines, subject, texts))

    def _cosines(self, subject: str, texts: Sequence[str]) -> tuple[list[float], str]:
        try:
            vectors = self._embed([subject, *texts])
        except ForecastError as error:
            notice(f"Comparing texts by their words from here on, since {error}.")
            self._embedder, self._vectors = LEXICAL, {}
            vectors = self._embed([subject, *texts])
        return (vectors[1:] @ vectors[0]).tolist(), self._embedder.name

    def _embed(self, texts: list[str]) -> np.ndarray:
        if len(self._vectors) > _VECTORS_REMEMBERED:
            self._vectors.clear()
        # By length, since the model pads each group of texts to the longest.
        new = sorted((text for text in dict.fromkeys(texts) if text not in self._vectors), key=len)
        self._vectors.update(zip(new, self._embedder(new), strict=True))
        return np.array([self._vectors[text] for text in texts])
