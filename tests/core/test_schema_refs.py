"""A `$ref` means the same to a table's cells, a tool's arguments and the model's schema."""

import pytest

from agents_stream.core.fields import object_of, to_schema
from agents_stream.core.schema_refs import RefResolver
from agents_stream.files.cells import parse_cell, types_of
from agents_stream.models.schemas import Dialect, adapt
from agents_stream.tools.arguments import Arguments

INTEGER = {"type": "integer"}
REFERENCES = {
    "#/$defs/N": {"N": INTEGER},
    "#/$defs/a~1b": {"a/b": INTEGER},
    "#/$defs/Page%5BN%5D": {"Page[N]": INTEGER},
    "#/$defs/A/properties/n": {"A": {"properties": {"n": INTEGER}}, "n": {"type": "boolean"}},
    "#/$defs/A/anyOf/0": {"A": {"anyOf": [INTEGER]}},
    "#n": {"A": INTEGER | {"$anchor": "n"}},
    "urn:x:n": {"A": INTEGER | {"$id": "urn:x:n"}},
    "#/$defs/A": {"A": {"$ref": "#/$defs/B"}, "B": INTEGER},
}


@pytest.mark.parametrize("reference", REFERENCES)
def test_each_form_of_reference_gives_its_targets_type(reference):
    field = to_schema({"$ref": reference, "$defs": REFERENCES[reference]})
    schema = object_of({"x": field})
    assert parse_cell("5", field) == 5
    assert repr(Arguments(schema, fills_defaults=True).accept({"x": 5.0})) == "{'x': 5}"
    assert adapt(schema, Dialect()).schema["properties"]["x"]["type"] == "integer"


def test_a_reference_into_a_tuple_of_an_older_draft():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"a": {"items": [INTEGER]}, "b": {"$ref": "#/properties/a/items/0"}},
    }
    assert repr(Arguments(schema, fills_defaults=True).accept({"b": 5.0})) == "{'b': 5}"
    assert adapt(schema, Dialect()).schema["properties"]["b"] == INTEGER


def test_a_reference_to_a_metaschema_is_left_to_the_validator():
    field = {"type": "object", "$ref": "https://json-schema.org/draft/2020-12/schema"}
    schema = object_of({"x": to_schema(field)})
    assert adapt(schema, Dialect()).schema["properties"]["x"] == {"type": "object"}
    with pytest.raises(ValueError, match=r"x\.type"):
        Arguments(schema, fills_defaults=True).accept({"x": {"type": 5}})


def test_a_schema_that_refers_to_itself_ends():
    assert types_of(to_schema({"anyOf": [INTEGER, {"$ref": "#"}]})) == ["integer"]


@pytest.mark.parametrize("reference", ["#/gone", "#/list/x", "#/list/0/x", "#gone"])
def test_a_reference_to_nothing_is_named(reference):
    with pytest.raises(LookupError, match=f"^{reference} is not in the document$"):
        RefResolver({"list": [1]}).lookup(reference)


async def test_another_document_is_never_fetched(api):
    with pytest.raises(LookupError, match="is not in the document"):
        RefResolver({}).lookup(f"{api.url}/schema.json")
    assert api.seen == []
