"""What both runtimes must do alike. Each test runs in this process, and on Kafka with a worker."""

import asyncio
import math
import uuid
from datetime import date, timedelta

import pytest

from agents_stream import AgentsStreamError, Client, DecisionError, load_flow
from agents_stream.nodes.types import NODE_TYPES

TRACEPARENT = f"00-{'a' * 32}-{'b' * 16}-01"
# An event, and its result's status with its output or error code.
CASES = {
    "script": ({"case": "script", "n": 21}, "succeeded", 42),
    "default of a field": ({"case": "script"}, "succeeded", 2),
    "agent with a tool": (
        {"case": "agent", "text": "kettle"},
        "succeeded",
        {"content": '{"found": "/look-up/kettle"}', "found": "/look-up/kettle"},
    ),
    "guardrail": ({"case": "agent", "text": "forbidden"}, "blocked", "guardrail"),
    "fork and merge": ({"case": "fork"}, "succeeded", {"left": "L", "right": "R"}),
    "failed branch": ({"case": "fork", "n": -1}, "failed", "script_error"),
    "loop": ({"case": "loop", "n": 2}, "succeeded", [4, 16, 36]),
    "escalation's timeout": ({"case": "timeout"}, "blocked", "escalation_timeout"),
    "child run": ({"case": "child", "n": 5}, "succeeded", 15),
    "on_error": ({"case": "child", "n": -1}, "succeeded", {"recovered": "tool_error"}),
    "script's error": ({"case": "script", "n": -1}, "failed", "script_error"),
    "tool's error": ({"case": "http", "order": "none"}, "failed", "tool_error"),
    "result over the size limit": ({"case": "script", "size": 1_500_000}, "failed", "too_large"),
    "event that fits once compressed": ({"case": "a", "pad": "x" * 2_000_000}, "succeeded", 2),
    "event over the size limit": ({"case": "a", "pad": "x" * 9_000_000}, "failed", "too_large"),
    "date in an event": ({"case": "script", "on": date(2030, 1, 31)}, "succeeded", 2),
    "missing field": ({"n": 1}, "failed", "invalid_input"),
    "field of the wrong type": ({"case": "script", "n": "many"}, "failed", "invalid_input"),
    "list for an event": ([1, 2], "failed", "invalid_input"),
    "None for an event": (None, "failed", "invalid_input"),
    "object that is not JSON": ({"case": object()}, "failed", "invalid_input"),
    "NaN": ({"case": "script", "score": math.nan}, "failed", "invalid_input"),
    "lone surrogate": ({"case": "\ud83d"}, "failed", "invalid_input"),
}


def ending(result):
    return result.status, result.error.code if result.error else result.output


async def run_all_cases(client):
    handles = [await client.start(event) for event, *_ in CASES.values()]
    results = [await handle.result(timeout=90) for handle in handles]
    assert [result.run_id for result in results] == [handle.run_id for handle in handles]
    return dict(zip(CASES, results, strict=True))


async def asked_of(client, handle):
    async with asyncio.timeout(90), client.traces(from_beginning=True) as traces:
        async for trace in traces:
            if (trace.run_id, trace.status) == (handle.run_id, "waiting"):
                break
        # A trace is written just before its step commits.
        while not (mine := [e for e in await client.escalations() if e.run_id == handle.run_id]):
            await asyncio.sleep(0.02)
    return mine[0]


def test_the_flows_have_every_node_type(flow, environment):
    keyed = load_flow(flow.path.with_name("conversation.yaml"), environment)
    assert {node.type for each in (flow, keyed) for node in each.nodes.values()} >= set(NODE_TYPES)


async def test_each_case_ends_as_expected(client):
    found = {name: ending(result) for name, result in (await run_all_cases(client)).items()}
    assert found == {name: tuple(expected) for name, (_, *expected) in CASES.items()}


async def test_one_program_gives_the_same_results_and_steps_on_both(flow, served):
    async def program(client):
        async with client:
            results = await run_all_cases(client)
            histories = await asyncio.gather(*(client.history(r.run_id) for r in results.values()))
        return {
            name: (
                result.model_dump(exclude={"run_id", "started_at", "finished_at"}),
                sorted((step.node, step.place, step.status) for step in history.steps),
            )
            for (name, result), history in zip(results.items(), histories, strict=True)
        }

    assert await program(Client.local(flow)) == await program(Client(flow, served))


async def test_a_timeout_leaves_the_run_going_and_its_id_finds_it(client):
    handle = await client.start({"case": "delay", "n": 1000})
    with pytest.raises(TimeoutError, match=handle.run_id):
        await handle.result(timeout=0.05)
    waiting_by_id = asyncio.create_task(client.handle(handle.run_id).result(timeout=90))

    result = await handle.result(timeout=90)

    assert result.finished_at - result.started_at >= timedelta(seconds=1)
    assert await waiting_by_id == result
    run_id = handle.run_id
    del handle, waiting_by_id  # so that only the topic still has the result
    assert await client.handle(run_id).result(timeout=90) == result


async def test_a_decision_resumes_its_run_once(client):
    before = await client.ledger()
    handle = await client.start({"case": "escalation", "n": 30})
    asked = await asked_of(client, handle)
    assert asked.details == {"question": "Pay 30?"}
    assert (await handle.history()).status == "waiting"
    assert (await client.ledger()).waiting == before.waiting + 1
    for outcome, fields, cause in [
        ("aprove", {"amount": 25}, "Did you mean 'approve'"),
        ("approve", {"amount": "all"}, "fields don't fit"),
        (True, {}, "outcome"),
    ]:
        with pytest.raises(DecisionError, match=cause):
            await client.decide(asked, outcome, fields)

    with pytest.raises(DecisionError, match="over 65,536 bytes"):
        await client.decide(asked, "reject", comment="x" * 100_000)
    with pytest.raises(DecisionError, match="has no escalation"):
        await client.decide(asked.id[:20], "reject")

    assert await client.decide(asked.id, "approve", {"amount": 25}, by="lead") is True

    output = (await handle.result(timeout=90)).output
    assert (output["fields"], output["by"]) == ({"amount": 25}, "lead")
    with pytest.raises(DecisionError, match="already decided: lead chose 'approve'"):
        await client.decide(asked, "reject")
    assert asked.id not in [each.id for each in await client.escalations()]


async def test_of_two_decisions_at_once_one_counts(client):
    handle = await client.start({"case": "escalation"})
    asked = await asked_of(client, handle)
    attempts = [client.decide(asked, "approve", {"amount": amount}) for amount in (1, 2)]
    answers = await asyncio.gather(*attempts, return_exceptions=True)
    (won,) = [amount for amount, said in zip((1, 2), answers, strict=True) if said is True]
    assert isinstance(answers[2 - won], DecisionError)
    assert (await handle.result(timeout=90)).output["fields"] == {"amount": won}


async def test_of_events_with_one_id_one_runs_and_the_others_are_blocked(client):
    before = await client.ledger()
    event = {"case": "script", "id": uuid.uuid4().hex}
    results = await asyncio.gather(*(client.run(event, timeout=90) for _ in range(5)))
    assert sorted(map(ending, results)) == [*[("blocked", "duplicate")] * 4, ("succeeded", 2)]
    (ran,) = [result for result in results if result.status == "succeeded"]
    assert all(ran.run_id in each.error.message for each in results if each is not ran)
    after = await client.ledger()
    counts = [getattr(after, n) - getattr(before, n) for n in ("received", "succeeded", "blocked")]
    assert (counts, after.running) == ([5, 1, 4], 0)


async def test_a_failed_run_is_retried_once_from_its_dead_letter(client, orders):
    order = uuid.uuid4().hex
    failed = await client.run({"case": "http", "order": order}, timeout=90)
    (letter,) = [each async for each in client.dead_letters(runs=failed.run_id)]
    assert letter.error == failed.error
    assert [each async for each in client.dead_letters(runs=[])] == []
    orders.add(order)

    first, again = await client.retry(letter, letter)

    result = await first.result(timeout=90)
    assert (result.output, result.retry_of) == ({"order": order}, failed.run_id)
    assert again.run_id == first.run_id
    assert [step.node for step in (await first.history()).steps] == ["call"]
    assert [each async for each in client.dead_letters(runs=[failed.run_id])] == []


async def test_a_retry_reads_an_invalid_event_again(client):
    failed = await client.run({"case": 7}, timeout=90)
    (handle,) = await client.retry(
        *[each async for each in client.dead_letters(runs=[failed.run_id])]
    )
    result = await handle.result(timeout=90)
    assert (result.error, result.retry_of) == (failed.error, failed.run_id)


@pytest.mark.parametrize("case", ["NaN", "event over the size limit"])
async def test_an_event_that_could_not_be_sent_cannot_be_retried(client, case):
    failed = await client.run(CASES[case][0], timeout=90)
    (letter,) = [each async for each in client.dead_letters(runs=[failed.run_id])]
    assert not letter.can_retry
    with pytest.raises(AgentsStreamError, match="Send its event again"):
        await client.retry(letter)


async def test_a_stream_has_what_comes_after_it_opens(client):
    earlier = await client.run({"case": "script"}, timeout=90)
    async with asyncio.timeout(90), client.results() as results, client.traces() as traces:
        handle = await client.start(
            {"case": "child"}, key="k", headers={"traceparent": TRACEPARENT}
        )
        result = await anext(results)
        assert (result.run_id, result.origin.key) == (handle.run_id, "k")
        assert result.origin.traceparent == TRACEPARENT
        steps = [await anext(traces) for _ in range(4)]
    assert [step.node for step in steps] == ["start", "route", "child", "child"]
    (child,) = (await handle.history()).children.values()
    assert (child.status, child.steps[-1].output) == ("succeeded", 3)
    async with asyncio.timeout(90), client.results(from_beginning=True) as results:
        while (await anext(results)) != earlier:
            pass


@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_leaving_a_stream_ends_a_task_that_still_reads_it(client, is_cancelled):
    seen = asyncio.Queue()

    async def watch(results):
        async for result in results:
            seen.put_nowait(result)

    async with asyncio.timeout(90):
        async with client.results() as results:
            watching = asyncio.create_task(watch(results))
            assert await client.run({"case": "script"}) == await seen.get()
            if is_cancelled:
                watching.cancel()
        await asyncio.wait([watching])
    assert watching.cancelled() if is_cancelled else watching.result() is None


async def test_closing_a_client_ends_its_waits_with_an_error(new_client):
    async with new_client as client:
        handle = await client.start({"case": "escalation"})
        await asked_of(client, handle)
        waits = [asyncio.create_task(each) for each in (handle.result(), anext(client.results()))]
        await client.ledger()
    for waiting in waits:
        with pytest.raises(AgentsStreamError, match=r"closed|not open"):
            async with asyncio.timeout(30):
                await waiting
    with pytest.raises(AgentsStreamError, match="inside `async with`"):
        await client.run({})
