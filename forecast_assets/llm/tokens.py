"""Token counts without a tokenizer, since every server has its own."""

import orjson

from forecast_assets.llm.model import Request

_TEMPLATE_TOKENS = 64
_TOKENS_AROUND_A_MESSAGE = 8


def estimate_tokens(text: str) -> int:
    """A typical count: a token for every four bytes, which is three or four English letters or one Chinese sign."""
    return -(-_size(text) // 4)


def estimate_input_tokens(request: Request) -> int:
    return sum(estimate_tokens(message["content"]) + _TOKENS_AROUND_A_MESSAGE for message in request.messages)


def most_input_tokens(request: Request) -> int:
    """An upper bound, since no token is shorter than a byte."""
    messages = sum(_size(message["content"]) + _TOKENS_AROUND_A_MESSAGE for message in request.messages)
    return _TEMPLATE_TOKENS + messages + (len(orjson.dumps(request.schema)) if request.schema else 0)


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
