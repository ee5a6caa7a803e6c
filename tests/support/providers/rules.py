"""What the stand-ins share. A rule is a generator of faults, and the first fault is the answer."""

import functools
import json
from dataclasses import dataclass, field


@dataclass
class Status:
    code: int
    body: object = ""
    headers: dict = field(default_factory=dict)


def first(faults, error):
    try:
        return next(faults, None)
    except (AttributeError, LookupError, TypeError, ValueError) as fault:
        return error(f"The request does not have the expected shape: {fault!r}")


def remembered(faults):
    """A schema's first fault, worked out once, since a load test sends it with each request."""
    known = functools.lru_cache(256)(lambda text: next(faults(*json.loads(text)), None))
    return lambda *arguments: known(json.dumps(arguments))


def walk(schema, at=()):
    """The schema and each schema inside it, with its place. `true` is given as `{}`."""
    if not isinstance(schema, dict):
        yield from [(at, {})] if schema is True else []
        return
    yield at, schema
    for key in ("properties", "$defs", "definitions"):
        for name, inner in schema.get(key, {}).items():
            yield from walk(inner, (*at, key, name))
    for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
        for index, inner in enumerate(schema.get(key, ())):
            yield from walk(inner, (*at, key, str(index)))
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from walk(schema[key], (*at, key))


def target(root, ref):
    """What a `$ref` points at, or None."""
    start, *steps = ref.split("/")
    node = root if start == "#" else None
    for step in steps:
        inside = {str(i): each for i, each in enumerate(node)} if isinstance(node, list) else node
        name = step.replace("~1", "/").replace("~0", "~")
        node = inside.get(name) if isinstance(inside, dict) else None
    return node


def types(schema):
    named = schema.get("type", [])
    return named if isinstance(named, list) else [named]


def words(text):
    return frozenset(text.split())


def bearer(request):
    return request.headers.get("authorization", "").removeprefix("Bearer ")


def as_text(content):
    return content if isinstance(content, str) else json.dumps(content)
