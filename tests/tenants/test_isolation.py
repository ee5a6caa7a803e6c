"""What each tenant has of its own: conversations, event IDs and usage."""

import pytest

from agents_stream import AgentsStreamError, FlowError, load_flow
from tests.support.servers import answer, refusal
from tests.support.tenants import INPUT, REPLY, TENANT

COUNT = """
conversation: {key: "{{ $vars.start.output.ticket }}", state: {n: 0}}
nodes:
  count:
    type: script
    code: "return [$metadata.tenant, $conversation.key, $conversation.state.n + 1]"
    remember: {n: "{{ $vars.count.output[2] }}"}
"""
DEDUPE = f"input: {{id: id, dedupe: 1h, topic: upstream, {TENANT}}}\n"


async def test_the_same_key_is_a_conversation_for_each_tenant(bench):
    flow = await bench(INPUT + COUNT)
    results = [await flow.run({"account": account, "ticket": "T"}) for account in ("a", 7, "a")]
    assert [r.output for r in results] == [["a", "T", 1], ["7", "T", 1], ["a", "T", 2]]
    assert {r.conversation_key for r in results} == {"T"}
    found = await flow.conversation("T", tenant=7)
    assert (found.key, found.tenant, found.state) == ("T", "7", {"n": 1})
    assert await flow.client.conversation("T", tenant="b") is None
    with pytest.raises(AgentsStreamError, match="Name that with --tenant"):
        await flow.client.conversation("T")
    with pytest.raises(AgentsStreamError, match="names no tenant"):
        await flow.client.conversation("T", tenant="")


@pytest.mark.parametrize("body", [REPLY, COUNT], ids=["alone", "in a conversation"])
async def test_the_same_id_is_a_duplicate_only_within_a_tenant(bench, body):
    flow = await bench(DEDUPE + body)
    await flow.upstream(*({"id": 1, "account": each, "ticket": "T"} for each in "aba"))
    assert sorted(result.tenant for result in flow.results) == ["a", "b"]
    assert (await flow.client.ledger()).duplicates == 1
    assert [(t.received, t.queued) for t in await flow.client.tenants()] == [(1, 0), (1, 0)]


@pytest.mark.parametrize(
    ("event", "why"),
    [
        ({}, "is missing"),
        ({"account": " "}, "is empty"),
        ({"account": ["a"]}, "not text or a number"),
        ({"account": "a\x1fb"}, "a control character"),
        ({"account": "a" * 513}, "the limit is 512"),
    ],
)
async def test_an_event_with_no_tenant_fails(bench, model, event, why):
    flow = await bench(INPUT + REPLY)
    result = await flow.run(event)
    assert (result.status, result.error.code, result.tenant) == ("failed", "no_tenant", None)
    assert why in result.error.message
    assert "`input.tenant`" in result.error.message
    assert (model.calls, len(flow.dead_letters)) == ([], 1)


async def test_usage_counts_each_run_once_and_a_retry_keeps_its_tenant(bench, model):
    model.reply_with(answer("fine"), refusal(400, "no"), answer("fine"))
    head = (
        'input: {tenant: "{{ $metadata.headers.org }}", fields: {n: {type: integer, default: 0}}}\n'
    )
    flow = await bench(head + REPLY, price={"input": 1_000_000, "output": 0})
    for org, event in (("a", {}), ("b", {}), ("b", {"n": "many"})):
        await flow.client.run(event, headers={"org": org})
    (retry,) = await flow.client.retry(flow.dead_letters[0])
    assert (await retry.result()).tenant == "b"
    a, b = await flow.client.tenants()
    assert (a.tenant, a.received, a.succeeded, a.usage.cost) == ("a", 1, 1, 10)
    assert (b.received, b.succeeded, b.failed, b.usage.input_tokens) == (3, 1, 2, 10)
    assert {(t.run_id, t.tenant) for t in flow.traces} == {
        (r.run_id, r.tenant) for r in flow.results
    }


async def test_without_the_key_no_record_names_a_tenant(bench):
    flow = await bench("nodes: {say: {type: script, code: return 1}}")
    result = await flow.run()
    assert all("tenant" not in each.model_dump_json() for each in (result, *flow.traces))
    assert (await flow.client.tenants(), flow.states) == ([], {})


def test_check_reads_the_template(flow_file):
    with pytest.raises(FlowError, match="'reply' does not run before this"):
        load_flow(flow_file('input: {tenant: "{{ $vars.reply.output }}"}\n' + REPLY))
    (warning,) = load_flow(flow_file("input: {tenant: account}\n" + REPLY)).warnings
    assert "all events get this one tenant" in str(warning)


async def test_a_child_flow_names_the_tenant_if_its_caller_does_not(bench, flow_file):
    child = """
    input: {tenant: "{{ $vars.start.output.account }}"}
    nodes: {say: {type: script, code: return $metadata.tenant}}
    """
    flow_file(child, "child.yaml", "child")
    flow = await bench("nodes: {call: {type: flow, path: child.yaml, args: {account: acme}}}")
    assert (await flow.run()).output == "acme"
