"""What was trimmed from a run's context never reads as absent, and nothing else strands a run."""

import pytest

from agents_stream import load_flow
from agents_stream.core.jsonio import encode
from agents_stream.engine.variables import Variables
from agents_stream.engine.version import SharedServices, open_version
from agents_stream.runtime.base import Outgoing
from tests.support.bench import message_of, node_of

WIDE = {f"field{index:03}": "x" * 100 for index in range(150)} | {"id": 1, "vip": True}
NARROW = {"id": 1, "text": "x" * 10_000, "vip": True}
FLOW = """
input: {fields: {id: integer}}
nodes:
  first: {type: script, code: return 1, next: last}
  last: {type: script, code: "%s"}
"""
READS_ID = FLOW % "return [$vars.start.output.id, $vars.start.output.zone ?? 0]"
FORK = """
nodes:
  first: {type: script, code: return 1, next: [a, b]}
  a: {type: script, code: "return Object.keys($vars.start.output).length", next: join}
  b: {type: script, code: "return $vars.start.output.id", next: join}
  join: {type: merge, next: last}
  last: {type: script, code: "%s"}
"""


async def until_last(flow, event):
    """Run an event until its context is on the way to `last`, and take that off the queue."""
    await flow.enqueue(event)
    while node_of(flow.pending[0]) != "last":
        await flow.runtime.deliver(flow.pending.popleft())
    return message_of(flow.pending.popleft())


async def finish(flow, context, file):
    """Deploy the file in place of the flow's version, and run the context on from `last`."""
    async with open_version(load_flow(file), SharedServices()) as version:
        flow.engine.versions.loaded = {}
        flow.engine.versions.add(version)
        key = context.run_id.encode()
        await flow.runtime.publish([Outgoing(flow.topics.node("last"), key, encode(context))])
    (result,) = flow.results
    return result


@pytest.mark.parametrize("has_kept", [True, False])
@pytest.mark.parametrize(
    ("event", "code"),
    [
        (WIDE, "return $vars.start.output.vip ?? false"),
        (WIDE, "const o = $vars.start.output; return o?.vip"),
        (NARROW, "const o = $vars.start.output; return o?.vip"),
        (NARROW, "const {output} = $vars.start; return output.vip"),
        (NARROW, "const all = $vars; return all.start.output.vip"),
        (NARROW, "return $vars.start.output['v' + 'ip']"),
        ({"id": 1}, "const all = $vars; return all.first?.output"),
    ],
)
async def test_a_run_that_lost_what_is_now_read_strands(bench, flow_file, event, code, has_kept):
    flow = await bench(READS_ID)
    context = await until_last(flow, event)
    if not has_kept:
        context.kept = {}
    result = await finish(flow, context, flow_file(FLOW % code))
    assert (result.status, result.error.code) == ("failed", "flow_changed")


@pytest.mark.parametrize(
    ("event", "code"),
    [
        (WIDE, "return $vars.start.output.zone ?? 'none'"),
        (WIDE, "return $vars.start.output.area ?? 'none'"),
        (NARROW, "return $vars.start.output.zip ?? 'none'"),
        ({"id": 1}, "const o = $vars.start.output; return o.zip ?? 'none'"),
    ],
)
async def test_a_field_that_the_event_never_had_reads_as_absent(bench, flow_file, event, code):
    flow = await bench(READS_ID)
    context = await until_last(flow, event)
    assert (await finish(flow, context, flow_file(FLOW % code))).output == "none"


async def test_a_run_trimmed_by_another_version_strands_under_its_own(bench, flow_file):
    wants_vip = FLOW % "return $vars.start.output.vip ?? false"
    began_under = load_flow(flow_file(wants_vip)).version
    flow = await bench(READS_ID)
    context = await until_last(flow, NARROW)
    context.flow_version = began_under
    assert (await finish(flow, context, flow_file(wants_vip))).error.code == "flow_changed"


async def test_a_node_that_became_a_merge_reads_the_output_before_it(bench, flow_file):
    flow = await bench(READS_ID)
    context = await until_last(flow, NARROW)
    merge = "nodes: {first: {type: script, code: return 1, next: last}, last: {type: merge}}"
    assert (await finish(flow, context, flow_file(merge))).error.code == "flow_changed"


async def test_a_fork_keeps_what_its_branches_spared(bench, flow_file):
    flow = await bench(FORK % "return $vars.start.output.zone ?? 0")
    context = await until_last(flow, WIDE)

    def why(code):
        return Variables(load_flow(flow_file(FORK % code))).stranding(context, "last")

    assert why("return [$vars.start.output.zone ?? 1, 2]") is None
    assert "now reads $vars.start.output.vip" in why("return $vars.start.output.vip ?? 0")


TEXT_HASH = "80f37caedfab"  # the version that stored runs of this file carry
OPTIONAL = """
name: optional
input: {fields: {id: integer}}
nodes:
  first: {type: script, code: "return {}", outputs: {note: {type: string, default: null}}, next: last}
  last: {type: http, url: "http://${HOST}/{{ $vars.first.output.note }}/{{ $vars.start.output.zone ?? 0 }}"}
"""


@pytest.mark.parametrize("version", ["of its text", "of another environment", "of a retry"])
async def test_the_same_file_strands_no_run(bench, write, version):
    file = write("optional.yaml", OPTIONAL)
    flow, other = load_flow(file, {"HOST": "a"}), load_flow(file, {"HOST": "b"})
    context = await until_last(await bench(READS_ID), WIDE)
    # Under another structure, both the declared field and the one beyond the list would strand it.
    context = context.replace(
        vars=context.vars | {"first": {"output": {}}},
        dropped=tuple(name for name in context.dropped if name != "first"),
        kept={},
    )
    assert other.version != flow.version and Variables(flow).stranding(context, "last")
    versions = {"of its text": TEXT_HASH, "of another environment": other.version}
    context = context.replace(flow_version=versions.get(version, flow.version))
    assert Variables(flow).stranding(context, "last") is None
