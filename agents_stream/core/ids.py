"""IDs that come out the same when work is done again."""

from hashlib import blake2b

from agents_stream.core.jsonio import Json, encode


def stable_id(*parts: Json) -> str:
    """32 hex digits, which makes a run ID a valid OpenTelemetry trace ID too."""
    return blake2b(encode(parts), digest_size=16).hexdigest()
