from agents_stream.core.component import LoadContext
from agents_stream.plugins import Component, PlainTool, Template


class Recipient(Component):
    address: Template


class Mail(PlainTool):
    to: tuple[Recipient, ...]

    async def run(self, call):
        return None


def test_a_tools_guardrails_see_the_templates_in_its_nested_keys(tmp_path):
    given = {"type": "mail", "to": [{"address": "{{ $vars.start.output.email }}"}]}
    tool = Mail.model_validate(given, context=LoadContext(tmp_path))
    assert list(tool.bindings) == ["to_0_address_1"]
