"""Detects from a reply's count of input tokens that the server has truncated the prompt."""

import re
from dataclasses import replace

from agents_stream.models.chat import Reply, Request

# Every server's context holds a prompt this short, and its token count would say little.
_FEWEST_CHARACTERS = 2000
# Roughly how tokenizers pre-split text, so each piece is at least one token. Scripts without
# spaces reach three characters a token.
_PIECE = re.compile(r"[A-Za-zÀ-ӿ']{1,12}|\d{1,3}|[^\W\d_]{1,3}|[^\w\s]{1,8}(?![^\W\d_])")
# The newest tokenizers join a few pieces.
_MARGIN = 0.9


def count_is_too_low(request: Request, reply: Reply) -> bool:
    """Return whether the server counted fewer input tokens than any tokenizer would."""
    counted, text = reply.usage.input_tokens, request.text
    if not counted or len(text) < _FEWEST_CHARACTERS or counted > len(text) / 2:
        return False
    return counted < _PIECE.subn("", text)[1] * _MARGIN


def fills_context(reply: Reply) -> bool:
    """Return whether the count of input tokens is close to a typical context length.

    Ollama truncates a prompt to its context length or to half of it, and those are round numbers.
    """
    counted = reply.usage.input_tokens
    steps = (512, 1000) if reply.server == "ollama" else (2048,)
    return counted > 500 and any((counted + 1) % step <= 3 for step in steps)


def lengthened(request: Request) -> Request:
    """Return the request, a few tokens longer. If its count is no higher, both were truncated."""
    *earlier, last = request.messages
    return replace(request, messages=[*earlier, replace(last, text=last.text + "\n." * 8)])
