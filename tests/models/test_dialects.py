from dataclasses import fields, replace

from agents_stream.models.chat import Request, ToolOffer
from agents_stream.models.dialects import ANY, MAX_REMEMBERED_TOOL_SETS, Dialects


def asking(name, **more):
    field = {"type": "string", "format": "email", "minLength": 3}
    tool = ToolOffer(name, "", {"type": "object", "properties": {"to": field}})
    return Request("", [], [tool], **more)


def test_a_rewritten_request_keeps_its_other_fields():
    request = Request(*(each.name for each in fields(Request)))
    changes = {"messages": [], "tools": [], "schema": {}, "is_strict": True}
    assert request.rewritten(**changes) == replace(request, **changes)


def test_the_same_tools_are_translated_for_each_kind_of_request():
    shared, request = Dialects(ANY, []), asking("send")
    for masked, plainly in [(False, False), (True, False), (False, True), (False, False)]:
        request = replace(request, has_placeholders=masked)
        fresh = Dialects(ANY, []).translate(request, plainly=plainly)
        assert shared.translate(request, plainly=plainly) == fresh


def test_short_lived_tools_are_neither_confused_nor_all_kept():
    dialects = Dialects(ANY, [])
    for name in map(str, range(3 * MAX_REMEMBERED_TOOL_SETS)):
        assert dialects.translate(asking(name), plainly=False).tools[0].name == name
    assert len(dialects._offers) <= MAX_REMEMBERED_TOOL_SETS
