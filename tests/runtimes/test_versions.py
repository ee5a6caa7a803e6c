"""An engine that has several versions of its flow loaded."""

from agents_stream import load_flow
from agents_stream.engine.version import SharedServices, open_version
from agents_stream.testing import FlowTester


def version(node, word):
    ask = {"type": "escalation", "args": {"question": "Go?"}, "next": "say"}
    ask |= {"timeout": "2d", "on_timeout": "approve"}
    say = {"type": "script", "code": f"return '{word}'"}
    return load_flow({"name": "desk", "nodes": {node: ask, "say": say}})


async def test_a_run_keeps_its_version_though_its_node_is_renamed_in_the_next():
    old, new = version("ask", "old"), version("check", "new")
    async with FlowTester(old) as tester, open_version(new, SharedServices()) as opened:
        decided, timed_out = await tester.start({}), await tester.start({})
        tester.runtime.engines["desk"].versions.add(opened)
        await tester.decide(tester.escalations[0], "approve")
        results = [await decided.result(), await tester.run({}), await timed_out.result()]
    assert [(each.output, each.flow_version, each.continued_under) for each in results] == [
        ("old", old.version, None),
        ("new", new.version, None),
        ("old", old.version, None),
    ]


async def test_a_run_whose_version_is_unloaded_goes_on_under_the_current_one():
    old, new = version("ask", "old"), version("ask", "new")
    async with FlowTester(old) as tester, open_version(new, SharedServices()) as opened:
        handle, engine = await tester.start({}), tester.runtime.engines["desk"]
        engine.versions.add(opened)
        engine.versions.loaded = {new.version: opened}
        result = await handle.result()
    assert (result.output, result.continued_under) == ("new", new.version)
