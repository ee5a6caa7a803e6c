"""A flow that is given as a mapping, in place of a file."""

from types import MappingProxyType

import pytest
from ruamel.yaml import YAML

from agents_stream import Client, FlowError, load_flow


def script(code, **more):
    return {"name": "mapped", "nodes": {"a": {"type": "script", "code": code, **more}}}


@pytest.mark.parametrize("example", ["refund/flow.yaml", "refund/fraud_check.yaml"])
def test_it_is_the_same_flow_as_its_file(pytestconfig, example):
    file, environment = pytestconfig.rootpath / "examples" / example, {"LLM_MODEL": "any"}
    mapping = MappingProxyType(YAML(typ="safe").load(file))
    loaded = load_flow(mapping, environment, folder=file.parent)
    assert loaded.version == load_flow(file, environment).version


async def test_its_text_stays_as_it_was_given():
    text = "“curly” \u00a0 # not a comment\n\ttab: 😀 \\n 1e3 null"
    async with Client.local(script("return 1") | {"output": {"😀": text, "n": 1e-7}}) as client:
        assert (await client.run({})).output == {"😀": text, "n": 1e-7}


def test_a_problem_names_its_keys_and_no_line():
    with pytest.raises(FlowError) as raised:
        load_flow(script("return 1", retries=2))
    assert str(raised.value).startswith("<mapping>: error: nodes.a.retries: unknown key 'retries'.")


def test_a_value_that_no_file_could_hold_is_refused():
    with pytest.raises(FlowError, match=r"it holds a function.*'module:name'"):
        load_flow(script(lambda: 1))
