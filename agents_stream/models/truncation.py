"""Tells from a reply's token count that the server has cut the prompt."""

import re
from dataclasses import replace

from agents_stream.models.chat import Reply, Request

# No server's context is shorter, and a shorter prompt's count says little.
_FEWEST_CHARACTERS = 2000
# Tokenizers split text about like this before they merge its letters, so a piece is a token at
# least. Scripts without spaces reach three characters a token.
_PIECE = re.compile(r"[A-Za-zÀ-ӿ']{1,12}|\d{1,3}|[^\W\d_]{1,3}|[^\w\s]{1,8}(?![^\W\d_])")
# The newest tokenizers join a few pieces.
_MARGIN = 0.9


def count_is_too_low(request: Request, reply: Reply) -> bool:
    """Whether the count is lower than any tokenizer's would be."""
    counted, text = reply.usage.input_tokens, request.text
    if not counted or len(text) < _FEWEST_CHARACTERS or counted > len(text) / 2:
        return False
    return counted < _PIECE.subn("", text)[1] * _MARGIN


def fills_context(reply: Reply) -> bool:
    """Ollama cuts a prompt to its context's length, or to half of it, and people set round ones."""
    counted = reply.usage.input_tokens
    steps = (512, 1000) if reply.server == "ollama" else (2048,)
    return counted > 500 and any((counted + 1) % step <= 3 for step in steps)


def lengthened(request: Request) -> Request:
    """A few tokens longer. If the server's count stays as it was, it has cut both."""
    *earlier, last = request.messages
    return replace(request, messages=[*earlier, replace(last, text=last.text + "\n." * 8)])
