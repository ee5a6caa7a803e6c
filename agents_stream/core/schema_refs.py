"""Looks up the `$ref`s of a JSON Schema or an OpenAPI document. Nothing is ever fetched."""

from functools import cached_property
from typing import Any

from agents_stream.core.jsonio import Json


class RefResolver:
    """Resolves references from one place in a document, with the `referencing` library.

    The library is slow to import, so that waits until a `$ref` or an `$id` is met.
    """

    def __init__(self, root: Json) -> None:
        self._place = root

    def inside(self, schema: dict[str, Json]) -> "RefResolver":
        """Returns the resolver for a subschema. If it has an `$id`, `#` means that subschema."""
        # Older drafts write an anchor as `$id: "#name"`, which is no new base.
        if schema is self._place or str(schema.get("$id", "#")).startswith("#"):
            return self
        return self._at(schema, self._resolver.in_subresource(_resource(schema)))

    def lookup(self, reference: str) -> tuple[Json, "RefResolver"]:
        """Returns the target, and the resolver for the references within it.

        Raises LookupError if the document doesn't hold the target.
        """
        from referencing.exceptions import Unresolvable

        try:
            found = self._resolver.lookup(reference)
        except (Unresolvable, ValueError, TypeError, AttributeError):
            # A pointer that leads into a list or a plain value raises one of the last three.
            raise LookupError(f"{reference} is not in the document") from None
        return found.contents, self._at(found.contents, found.resolver)

    @cached_property
    def _resolver(self) -> Any:
        from referencing import Registry

        root = _resource(self._place)
        base = root.id() or ""
        # Without the crawl, each lookup under an `$id` would search the whole schema again.
        return Registry().with_resource(base, root).crawl().resolver(base)

    @classmethod
    def _at(cls, place: Json, resolver: Any) -> "RefResolver":
        moved = cls(place)
        moved._resolver = resolver
        return moved


def _resource(schema: Json) -> Any:
    from referencing import Resource
    from referencing.jsonschema import DRAFT202012

    return Resource.from_contents(schema, default_specification=DRAFT202012)
