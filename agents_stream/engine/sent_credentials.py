"""Hides credentials in the traced request of a tool, whatever `traces.content` is.

Results keep short or doubtful values, since hiding those would change a run's data. Nothing reads a
traced request but people, so this errs the other way.
"""

import re
from copy import copy
from functools import lru_cache, reduce
from operator import getitem

from agents_stream.core.jsonio import Json
from agents_stream.core.secrets import HIDDEN
from agents_stream.flow.credentials import (
    holds_credential,
    items_of,
    variables_of,
    without_credentials,
    written_credentials,
)
from agents_stream.flow.flow import Flow
from agents_stream.guardrails.masks import KnownValues
from agents_stream.guardrails.subject import map_texts

_SHORTEST = 4
# As in a webhook's URL.
_RANDOM = re.compile(r"(?<![a-zA-Z0-9])(?=[a-zA-Z]*+\d)(?=\d*+[a-zA-Z])[a-zA-Z0-9]{20,}")


def without_sent_credentials(flow: Flow, request: dict[str, Json]) -> Json:
    """Hide them by where they stand, and the flow's own by their values too."""
    hidden = dict(request)
    if "url" in request:
        hidden["url"] = without_credentials(request["url"])
    for part in request.keys() & {"headers", "env", "command"}:
        hidden[part] = copy(request[part])  # it is text if an earlier trace has had to cut it
        for name, keys, text in items_of(request[part], (part,)):
            hidden[part][name] = (
                HIDDEN if holds_credential(keys, text) else without_credentials(text)
            )
    known = _credentials_of(flow)
    return map_texts(hidden, known.replace) if known else hidden


@lru_cache(maxsize=32)
def _credentials_of(flow: Flow) -> KnownValues | None:
    if not (document := flow.document):
        return None
    root, environment = document.root, document.environment
    given = {
        environment.get(name, "") for name, is_one in variables_of(root, environment) if is_one
    }
    written = {str(reduce(getitem, path, root)) for path in written_credentials(root)}
    urls = {str(text) for text in document.texts if text.place.path[-1:] == ("url",)}
    # A URL is hidden only in part, if it has a part that is plainly the credential.
    values = {part for url in urls for part in _RANDOM.findall(url)}
    values |= {v for v in given | written if not ("://" in v and any(p in v for p in values))}
    stand_ins = {value: HIDDEN for value in values if len(value) >= _SHORTEST}
    return KnownValues(stand_ins, whole_words=False) if stand_ins else None
