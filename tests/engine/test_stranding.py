import pytest

from agents_stream import load_flow
from agents_stream.engine.variables import Variables

BEFORE = """
nodes:
  a: {type: script, code: "return {old: 1}", outputs: {old: integer}, next: b}
  b: {type: script, code: throw $vars.a.output.old}
"""


@pytest.mark.parametrize(
    ("b", "why"),
    [
        ("{type: script, code: return $vars.a.output.old}", None),
        ("{type: delay, for: 1m}", None),
        ("{type: script, code: 'return $vars.a.output.new ?? 0'}", None),
        ("{type: script, code: 'return $vars.added?.output'}", None),
        ("{type: script, code: return $vars.a.output.new}", "now reads $vars.a.output.new"),
        ("{type: script, code: return $vars.added.output}", "now reads $vars.added.output"),
        ("{type: script, code: 'return $vars.start?.output ?? 0'}", "does not carry"),
        ("{type: for_each, items: [], nodes: {inner: {type: merge}}}", None),
    ],
)
async def test_an_edit_strands_a_failed_run_only_if_it_reads_what_the_run_lacks(
    bench, flow_file, b, why
):
    flow = await bench(BEFORE)
    await flow.start()
    (delivery,) = flow.dead_letters[0].deliveries()
    edited = f"""
    nodes:
      a: {{type: script, code: return 1, outputs: {{old: integer, new: integer}}, next: added}}
      added: {{type: script, code: return 1, next: b}}
      b: {b}
    """
    found = Variables(load_flow(flow_file(edited))).stranding(delivery.context, "b")
    assert found is None if why is None else why in found
