"""Cancelling and forgetting, where steps wait for their tenant's turn."""

import asyncio

import pytest

from agents_stream import Client, ControlError, load_flow
from agents_stream.files.entries import FileRow
from tests.support.gates import until
from tests.support.tenants import INPUT, REPLY, events, on_kafka, served

KEYED = 'conversation: {key: "{{ $vars.start.output.ticket }}"}\n'
BATCH = "b" * 32


@pytest.mark.parametrize("runtime", ["local", "kafka"])
async def test_queued_steps_are_cancelled_in_a_pause(request, flow_file, model, runtime):
    flow = load_flow(flow_file(INPUT + REPLY, max_in_flight=1))
    is_local = runtime == "local"
    opening = Client.local(flow) if is_local else on_kafka(flow, request.getfixturevalue("kafka"))
    async with opening as client, client.results(from_beginning=True) as stream:

        async def figures_are(**expected):
            """By tenant: how many steps are queued, and how many runs are blocked."""

            async def matches():
                return {
                    t.tenant: (t.queued_steps, t.blocked) for t in await client.tenants()
                } == expected

            await until(matches)

        async def start(account, count, key=None):
            return await asyncio.gather(*(client.start(e, key=key) for e in events(account, count)))

        await client.pause("reply")
        await start("a", 9)  # these take all of a's room
        await figures_are(a=(0, 0))
        await start("b", 5)
        await figures_are(a=(0, 0), b=(0, 0))
        (single,) = await start("a", 1)
        for account in "ab":
            await start(account, 3, "K")
            await start(account, 2, "L")
        await client.send_rows([FileRow(n, n, b'{"account": "a"}') for n in (1, 2)], BATCH)
        await start("b", 4)
        await figures_are(a=(8, 0), b=(9, 0))

        with pytest.raises(ControlError, match="goes with `key` or `all`"):
            await client.cancel(batch=BATCH, tenant="a")
        await single.cancel()
        assert (await single.result(30)).error.code == "cancelled"
        assert (await client.cancel(batch=BATCH, dry_run=True)).runs == 2
        await client.cancel(batch=BATCH)
        await client.cancel(key="K", tenant="a")
        await figures_are(a=(2, 6), b=(9, 0))
        await client.cancel(key="L")
        await figures_are(a=(0, 8), b=(7, 2))
        await client.pause()
        await start("a", 1)  # it stays unread
        await client.cancel(all=True, tenant="a")
        await until(lambda: has_blocked(client, 20))
        await client.cancel(all=True)
        await figures_are(a=(0, 18), b=(0, 14))

        await client.resume()
        await client.run(*events("c", 1), timeout=30)
        results = [await anext(stream) for _ in range(33)]
        ledger = await client.ledger()
    assert len({result.run_id for result in results}) == 33
    assert (ledger.received, ledger.blocked, ledger.running, served(model)) == (33, 32, 0, ["c"])


async def has_blocked(client, count):
    return (await client.ledger()).blocked == count


async def test_forget_erases_only_the_named_tenants_key(flow_file):
    async with Client.local(flow_file(INPUT + KEYED + REPLY)) as client:
        ours, _ = [await client.run({"id": 1, "account": each, "ticket": "T"}) for each in "ab"]
        with pytest.raises(ControlError, match="Name it with --tenant"):
            await client.forget(key="T")
        with pytest.raises(ControlError, match="no run, conversation or example"):
            await client.forget(key="T", no_tenant=True)
        erasure = await client.forget(event=1, tenant="a", dry_run=True)
        assert (erasure.runs, erasure.conversations) == ([ours.run_id], ["T"])
        assert (await client.forget(key="T", tenant="a")).pending == 0
        assert [bool(await client.conversation("T", tenant=each)) for each in "ab"] == [False, True]
