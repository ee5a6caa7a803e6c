"""A wait whose state is too large for its topic still ends its run, once."""

import os

import pytest

from tests.support.kafka import eventually

NOISE = os.urandom(30_000).hex()
FLOW = """
input: {id: id}
nodes:
  route: {type: switch, cases: [{when: $vars.start.output.id == 'loop', next: each}], default: fork}
  fork: {type: script, code: return 1, next: [a, b]}
  a: {type: script, code: return $vars.start.output.text, next: join}
  b: {type: script, code: return $vars.start.output.text, next: join}
  join: {type: merge}
  each:
    type: for_each
    items: [1, 2, 3]
    parallel: 1
    nodes: {item: {type: http, url: "${API}"}}
"""


def test_an_arrival_or_an_answer_that_is_too_large_fails_its_run(cli, kafka, api, flow_file, name):
    for node in ("join", "each"):
        kafka.create(f"{name}.state.{node}", cleanup_policy="compact", max_message_bytes=20_000)
    api.reply_with({"text": NOISE}, {})
    cli.start("worker", flow_file(FLOW)).ready()
    events = [{"id": "fork", "text": NOISE}, {"id": "loop"}, {"id": "small", "text": "x"}]
    kafka.produce(f"{name}.input", events)

    results = kafka.wait_for(f"{name}.results", 3)
    codes = {each["event_id"]: each["error"] and each["error"]["code"] for each in results}
    assert codes == {"fork": "too_large", "loop": "too_large", "small": None}
    ledger = eventually(lambda: (now := cli.status(flow_file(FLOW)))["failed"] == 2 and now)
    counts = [ledger[count] for count in ("received", "succeeded", "waiting", "running")]
    assert (counts, len(kafka.records(f"{name}.results"))) == ([3, 1, 0, 0], 3)
    for node in ("join", "each"):
        state = {each.key(): each.value() for each in kafka.messages(f"{name}.state.{node}")}
        assert [key for key, value in state.items() if value and b"checkpoint" not in key] == []


@pytest.fixture
def limited(bench):
    """Opens a flow of which one topic takes only 20,000 bytes."""

    async def limited(body, small, **options):
        flow = await bench(body, **options)
        flow.limit(small, 20_000)
        return flow

    return limited


@pytest.mark.parametrize("small", ["state.join", "node.join"])
@pytest.mark.parametrize("seed", range(3))
async def test_a_blocked_branch_still_blocks_the_run(limited, api, small, seed):
    api.reply_with("stop")
    flow = await limited(
        """
        nodes:
          fork: {type: script, code: return 1, next: [a, b]}
          a: {type: script, code: "return $vars.start.output.one", next: check}
          check:
            type: http
            url: "${API}/{{ $vars.a.output.length }}"
            guardrails: [{check: rule, contains: [stop]}]
            next: join
          b: {type: script, code: "return $vars.start.output.two", next: join}
          join: {type: merge, on_error: cope}
          cope: {type: script, code: return 'went on'}
        """,
        small,
        seed=seed,
    )
    one, two = (NOISE, "") if small == "state.join" else (NOISE[:20_000], NOISE[-20_000:])
    assert (await flow.run({"one": one, "two": two})).status == "blocked"
    assert (len(flow.results), flow.waits) == (1, [])


@pytest.mark.parametrize("seed", range(4))
async def test_a_merge_in_a_loop_catches_it_and_still_has_its_item(limited, seed):
    flow = await limited(
        """
        nodes:
          each:
            type: for_each
            items: [seven]
            nodes:
              fork: {type: script, code: return 1, next: [a, b]}
              a: {type: script, code: return $vars.start.output.text, next: join}
              b: {type: script, code: return $vars.start.output.text, next: join}
              join: {type: merge, on_error: cope}
              cope: {type: script, code: "return [$item, $vars.join.error.code]"}
        """,
        "state.join",
        seed=seed,
    )
    assert (await flow.run({"text": NOISE})).output == [["seven", "too_large"]]
    assert not any(flow.states.values())


async def test_a_later_item_that_is_too_large_to_send_fails_the_loop(limited):
    flow = await limited(
        """
        nodes:
          each:
            type: for_each
            items: "{{ $vars.start.output.items }}"
            parallel: 1
            nodes: {item: {type: script, code: return 1}}
        """,
        "node.item",
    )
    result = await flow.run({"items": ["a", NOISE, "c"]})
    assert (result.error.code, result.error.message[:6]) == ("too_large", "Item 1")
    assert not any(flow.states.values())
