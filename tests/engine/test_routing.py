import pytest

from tests.support.bench import message_of
from tests.support.servers import Status, answer, refusal

FORK = """
nodes:
  first: {type: agent, prompt: first, next: [left, right]}
  left: {type: agent, prompt: left, next: both}
  right: {type: agent, prompt: right}
  both: {type: merge, next: last}
  last: {type: script, code: "return [$vars.both.output, $vars.first.output.content]"}
"""
FAILS, BLOCKS = refusal(400, "no"), refusal(400, "no", "content_filter")


@pytest.mark.parametrize(("value", "taken"), [(5, "big"), ([], "some"), (0, "none"), ("", "none")])
async def test_a_switch_follows_the_first_case_that_holds(bench, value, taken):
    flow = await bench("""
        nodes:
          route:
            type: switch
            cases:
              - {when: "{{ $vars.start.output.n > 3 }}", next: big}
              - {when: $vars.start.output.n, next: some}
            default: none
          big: {type: script, code: return 'big'}
          some: {type: script, code: return 'some'}
          none: {type: script, code: return 'none'}
        """)
    assert (await flow.run({"n": value})).output == taken


async def test_a_merge_joins_variables_and_usage(bench, model):
    model.script = lambda request: answer(request.prompt)
    result = await (await bench(FORK)).run()
    assert result.output == [{"left": {"content": "left"}, "right": {"content": "right"}}, "first"]
    assert result.usage.model_calls == 3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("replies", "status", "node"),
    [
        ({"left": BLOCKS}, "blocked", "left"),
        ({"right": FAILS}, "failed", "right"),
        ({"left": BLOCKS, "right": FAILS}, "failed", "right"),
    ],
)
async def test_failed_outranks_blocked_outranks_succeeded(
    bench, model, replies, status, node, seed
):
    model.script = lambda request: replies.get(request.prompt, answer("fine"))
    flow = await bench(FORK, seed=seed)
    result = await flow.run()
    assert (result.status, result.error.node) == (status, node)
    assert (len(model.calls), len(flow.results), flow.waits) == (3, 1, [])


async def test_a_dead_letter_from_a_fork_keeps_every_branchs_context(bench, model):
    model.script = lambda request: FAILS if request.prompt == "right" else answer("fine")
    flow = await bench(FORK)
    await flow.start()
    (letter,) = flow.dead_letters
    assert [delivery.node for delivery in letter.deliveries()] == ["both", "right"]


async def test_on_error_gets_the_cause(bench, api):
    api.reply_with(Status(500, "down"))
    flow = await bench("""
        nodes:
          fetch: {type: http, url: "${API}", retry: {attempts: 2, delay: 1ms}, on_error: cope}
          cope: {type: script, code: "return [$vars.fetch.error.code, $vars.fetch.output ?? null]"}
        """)
    assert (await flow.run()).output == ["tool_error", None]
    assert len(api.seen) == 2


async def test_on_error_at_a_merge_catches_a_branch(bench, model):
    model.script = lambda request: FAILS if request.prompt == "right" else answer("fine")
    body = FORK.replace("merge,", "merge, on_error: cope,")
    flow = await bench(body + "  cope: {type: script, code: return $vars.both.error.node}")
    assert (await flow.run()).output == "right"


LOOP = """
nodes:
  each:
    type: for_each
    items: "{{ $vars.start.output.items }}"
    parallel: 3
    nodes:
      scale:
        type: script
        code: if ($item < 0) throw 'negative'; return $item * $vars.start.output.by
        next: label
      label: {type: script, code: "return `${$index}:${$vars.scale.output}`"}
"""


async def test_a_loop_keeps_order_and_bounds_parallelism(bench):
    flow = await bench(LOOP, seed=3)
    await flow.enqueue({"items": list(range(10)), "by": 2})
    most = 0
    while flow.pending:
        await flow.runtime.deliver(flow.pending.pop())
        most = max(most, len(flow.pending))
    assert flow.results[0].output == [f"{n}:{n * 2}" for n in range(10)]
    assert most == 3


@pytest.mark.parametrize(
    ("items", "output", "code"), [([], [], None), ("abc", None, "invalid_items")]
)
async def test_a_loop_takes_an_empty_list_and_refuses_what_is_no_list(bench, items, output, code):
    result = await (await bench(LOOP)).run({"items": items})
    assert (result.output, result.error and result.error.code) == (output, code)


async def test_a_loop_fails_with_its_item_and_a_retry_skips_the_others(bench):
    flow = await bench(LOOP + "    retry: {attempts: 2, delay: 1ms}")
    result = await flow.run({"items": [1, -1, 2], "by": 1})
    assert result.error.message.startswith("Item 1, at node 'scale': negative")
    assert sorted(t.place[0] for t in flow.traces if t.node == "scale") == [0, 1, 1, 2]


async def test_a_delay_parks_the_run_until_its_time(bench):
    flow = await bench("nodes: {nap: {type: delay, for: '{{ $vars.start.output.m }}m'}}")
    await flow.start({"m": 10})
    await flow.advance(590)
    assert (flow.results, [trace.status for trace in flow.traces if trace.node == "nap"]) == (
        [],
        ["waiting"],
    )
    await flow.advance(11)
    assert ([result.status for result in flow.results], flow.waits) == (["succeeded"], [])


async def test_a_child_run_answers_its_parent_and_writes_no_result(bench, flow_file):
    child = "input: {fields: {n: integer}}\nnodes: {a: {type: agent, prompt: '{{ $vars.start.output.n }}'}}"
    flow_file(child, "child.yaml", flow="child")
    flow = await bench(
        "nodes: {call: {type: flow, path: child.yaml, args: {n: '{{ $vars.start.output.n }}'}}}"
    )
    result = await flow.run({"n": 1})
    assert (result.output, result.usage.model_calls) == ({"content": "fine"}, 1)
    assert (flow.results, flow.runtime.topics.records("child.results")) == ([result], [])
    (inner,) = (trace for trace in flow.traces if trace.node == "a")
    (waited,) = (trace for trace in flow.traces if trace.status == "waiting")
    assert inner.parent.run_id == result.run_id
    assert waited.output["children"] == [{"flow": "child", "run_id": inner.run_id}]
    assert "Invalid arguments" in (await flow.run({"n": "one"})).error.message


async def test_recursion_ends_at_the_depth_limit(bench):
    flow = await bench("nodes: {again: {type: flow, path: flow.yaml}}")
    assert "depth limit of 8" in (await flow.run()).error.message
    assert flow.waits == []


async def test_a_runs_context_drops_what_nothing_further_on_reads(bench):
    flow = await bench("""
        nodes:
          a: {type: script, code: return $vars.start.output.big.length, next: b}
          b: {type: script, code: return $vars.a.output, next: c}
          c: {type: script, code: "return [$vars.b.output, $vars.start.output.small]"}
        """)
    await flow.enqueue({"big": "x" * 100_000, "small": 1})
    for _ in "ab":
        await flow.runtime.deliver(flow.pending.pop())
    assert message_of(flow.pending[0]).vars == {
        "start": {"output": {"small": 1}},
        "b": {"output": 100_000},
    }
    await flow.settle()
    assert flow.results[0].output == [100_000, 1]


@pytest.mark.parametrize(
    "code", ["return Object.keys($vars)", "const {a} = $vars; return a && ['start', 'a']"]
)
async def test_nothing_is_dropped_from_a_script_that_reads_vars_whole(bench, code):
    flow = await bench(f"""
        nodes:
          a: {{type: script, code: return 1, next: b}}
          b: {{type: script, code: "{code}"}}
        """)
    assert (await flow.run()).output == ["start", "a"]
