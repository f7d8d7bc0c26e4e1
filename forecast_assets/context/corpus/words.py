"""Splits documents and queries into the same search terms."""

import re
import threading
import unicodedata

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

# Chinese and Japanese put no spaces between words, so each character is a term.
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]+")
_LONGEST_WORD_BYTES = 60
# An analyzer is slow to build, and holds state while it works.
_per_thread = threading.local()


def analyzer() -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple())
    for step in (
        Filter.remove_long(_LONGEST_WORD_BYTES),
        Filter.lowercase(),
        Filter.ascii_fold(),
        Filter.stopword("english"),
        Filter.stemmer("english"),
    ):
        builder = builder.filter(step)
    return builder.build()


def prepared(text: str) -> str:
    """The form in which the analyzer is given a text."""
    if text.isascii():
        return text
    return _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", unicodedata.normalize("NFKC", text))


def terms_in(text: str) -> list[str]:
    if not hasattr(_per_thread, "analyzer"):
        _per_thread.analyzer = analyzer()
    return _per_thread.analyzer.analyze(prepared(text))
