"""Texts as unit vectors: from a small local model, from an embeddings endpoint, or from their words alone."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from forecast_assets.llm.budget import Cap
from forecast_assets.settings.context import EmbeddingSettings
from forecast_assets.utils.progress import notice
from forecast_assets.utils.unicode import valid_text

if TYPE_CHECKING:
    from forecast_assets.home import Home

_LEXICAL_DIMENSIONS = 2048
_MODEL_FILE = "onnx/model.onnx"
_MODEL_FILES = [_MODEL_FILE, "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]

_loading = threading.Lock()


@dataclass(frozen=True)
class Embedder:
    """Vectors can be compared only with those of an embedder of the same `name`."""

    name: str
    encode: Callable[[list[str]], np.ndarray]

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """One row of length 1 per text. A text with no usable words may get a row of zeros."""
        if not len(texts):
            return np.zeros((0, 0), np.float32)
        vectors = np.asarray(self.encode(list(map(valid_text, texts))), np.float32)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors / np.where(lengths > 0, lengths, 1)


def embedder(home: "Home", caps: Sequence[Cap] | None = None) -> Embedder:
    """The configured embedder or, with a notice, the lexical one if that is unavailable.

    An endpoint spends under `caps`, or else under the daily cap.
    """
    settings = home.settings.context.embeddings
    if _kind(settings) == "endpoint":
        return _or_lexical(settings, lambda: load_embedder(home, caps))
    with _loading:
        return _load_once(settings)


def _lexical(texts: list[str]) -> np.ndarray:
    from sklearn.feature_extraction.text import HashingVectorizer

    words = HashingVectorizer(n_features=_LEXICAL_DIMENSIONS, stop_words="english", norm=None, dtype=np.float32)
    counts = words.transform(texts)
    # Otherwise one repeated word would outweigh all the rest.
    counts.data = np.sign(counts.data) * np.log1p(np.abs(counts.data))
    return counts.toarray()


LEXICAL = Embedder("lexical", _lexical)


def load_embedder(home: "Home", caps: Sequence[Cap] | None = None) -> Embedder:
    """The configured embedder. It raises if that cannot be had."""
    settings = home.settings.context.embeddings
    if _kind(settings) != "endpoint":
        return _in_process(settings)
    from forecast_assets.context.embeddings_endpoint import EmbeddingsEndpoint

    return Embedder(settings.model, EmbeddingsEndpoint(home, caps).encode)


def _kind(settings: EmbeddingSettings) -> str:
    # Some platforms have no build of fastembed. A model that the user named is still tried, so that it gets a notice.
    local = "model" in settings.model_fields_set or find_spec("fastembed")
    return settings.kind or ("endpoint" if settings.base_url else "local" if local else "lexical")


@cache
def _load_once(settings: EmbeddingSettings) -> Embedder:
    return _or_lexical(settings, lambda: _in_process(settings))


def _or_lexical(settings: EmbeddingSettings, load: Callable[[], Embedder]) -> Embedder:
    try:
        chosen = load()
        chosen(["ready"])
    # The hub, the tokenizer and ONNX Runtime share no base exception, and a failure must not stop snapshots.
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        notice(
            f"The embedding model {settings.model} is unavailable ({reason}). Comparing texts by their words instead."
        )
        return LEXICAL
    return chosen


def _in_process(settings: EmbeddingSettings) -> Embedder:
    if _kind(settings) == "lexical":
        return LEXICAL
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    folder = _model_folder(model := settings.model)
    name = f"forecast-assets/{folder}"
    if all(known["model"] != name for known in TextEmbedding.list_supported_models()):
        dimensions = orjson.loads((folder / "config.json").read_bytes())["hidden_size"]
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=model), dimensions, _MODEL_FILE)
    # Half of the cores: its threads busy-wait, and extraction needs the others.
    threads = max(1, (os.cpu_count() or 1) // 2)
    loaded: Any = TextEmbedding(name, threads=threads, specific_model_path=str(folder))
    # fastembed overrides the tokenizer's own limit (128 tokens for the default model), at several times the cost.
    if limit := orjson.loads((folder / "tokenizer.json").read_bytes()).get("truncation"):
        loaded.model.tokenizer.enable_truncation(limit["max_length"])
    return Embedder(model, lambda texts: np.array(list(loaded.embed(texts, batch_size=32))))


def _model_folder(model: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    if (given := Path(model).expanduser()).is_dir():
        return given
    cached = [try_to_load_from_cache(model, file) for file in _MODEL_FILES]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[-1])).parent
    notice(f"Downloading the embedding model {model}.")
    return Path(snapshot_download(model, allow_patterns=_MODEL_FILES))
