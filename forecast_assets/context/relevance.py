"""How close texts are to an event: by TF-IDF to rank pages, and by embedding for passages and snapshots."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from forecast_assets.context.embeddings import LEXICAL, Embedder
from forecast_assets.errors import ForecastError
from forecast_assets.progress import notice


def tfidf_cosines(subject: str, texts: Sequence[str]) -> list[float]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    try:
        vectors = TfidfVectorizer(stop_words="english").fit_transform([subject, *texts])
    except ValueError:  # Not one word among them.
        return [0.0] * len(texts)
    return (vectors[1:] @ vectors[0].T).toarray().ravel().tolist()


class Relevance:
    """Does the arithmetic on a thread of its own, so that downloads go on meanwhile."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._thread = ThreadPoolExecutor(1, "relevance")

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    async def by_words(self, subject: str, texts: Sequence[str]) -> list[float]:
        return await asyncio.wrap_future(self._thread.submit(tfidf_cosines, subject, texts)) if texts else []

    async def by_meaning(self, subject: str, texts: Sequence[str]) -> tuple[list[float], str]:
        """Each text's cosine with the subject, and the name of the embedder that gave them."""
        if not texts:
            return [], self._embedder.name
        return await asyncio.wrap_future(self._thread.submit(self._cosines, subject, texts))

    def _cosines(self, subject: str, texts: Sequence[str]) -> tuple[list[float], str]:
        try:
            vectors = self._embedder([subject, *texts])
        except ForecastError as error:
            notice(f"Comparing texts by their words from here on, since {error}.")
            self._embedder = LEXICAL
            vectors = LEXICAL([subject, *texts])
        return (vectors[1:] @ vectors[0]).tolist(), self._embedder.name
