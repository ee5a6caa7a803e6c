import asyncio
import re
import subprocess
import sys
import textwrap
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from agents_stream import AgentsStreamError, Client, SetupError, load_flow, load_outline
from agents_stream.core.clock import JumpingClock
from agents_stream.runtime import concurrency
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.local import topics
from agents_stream.runtime.local.runtime import LocalRuntime
from tests.support.servers import answer, refusal

ROOT = Path(__file__).parents[2]
ECHO = """
nodes:
  only: {type: switch, cases: [{when: "true", next: []}]}
output: "{{ $vars.start.output.n }}"
"""


def python_in(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


async def test_5000_concurrent_runs_finish_on_one_consumer(cli, kafka, flow_file, monkeypatch):
    file = flow_file(ECHO, partitions=3)
    cli.start("worker", file)
    async with Client(load_flow(file), kafka.bootstrap) as client:
        made = Counter()
        for kind in ("consumer", "producer"):

            def counting(*args, kind=kind, make=getattr(Cluster, kind), **options):  # noqa: B008
                made[kind] += 1
                return make(*args, **options)

            monkeypatch.setattr(Cluster, kind, counting)
        results = await asyncio.gather(*(client.run({"n": n}) for n in range(5000)))
    assert [result.output for result in results] == list(range(5000))
    assert made == {"consumer": 1, "producer": 1}

    async with Client(load_flow(file), kafka.bootstrap) as client:
        made.clear()
        found = await asyncio.gather(*(client.handle(r.run_id).result(60) for r in results[:1000]))
    assert found == results[:1000]
    assert made["consumer"] <= 4  # the reader, and the scans that all lookups shared


async def test_local_handles_get_results_that_the_topic_no_longer_retains(flow_file, monkeypatch):
    monkeypatch.setattr(topics, "RETAINED_RECORDS", 5)
    async with Client.local(flow_file(ECHO)) as client:
        handles = [await client.start({"n": n}) for n in range(200)]
        assert [(await handle.result(10)).output for handle in handles] == list(range(200))
        assert await client.result_of(handles[0].run_id) is None


async def test_a_client_creates_topics_and_its_event_waits_for_a_worker(
    cli, kafka, flow_file, name
):
    file = flow_file(ECHO)
    async with Client(load_outline(file), kafka.bootstrap) as client:
        with pytest.raises(SetupError, match=f"no topic {name}.input. Start a worker"):
            await client.start({"n": 1})
    async with Client(file, kafka.bootstrap) as client:
        run_id = (await client.start({"n": 1})).run_id
        assert ((await client.ledger()).backlog, (await client.history(run_id)).status) == (
            1,
            "queued",
        )
    assert kafka.records(f"{name}.input") == [{"n": 1}]
    cli.start("worker", file)
    async with Client(load_outline(file), kafka.bootstrap) as client:
        assert (await client.handle(run_id).result(90)).output == 1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda client: client.start({}, key=7), "`key` must be text"),
        (lambda client: client.start({}, key="k" * 2000), "up to 1,024 bytes"),
        (lambda client: client.start({}, headers={"n": 1}), "must be text"),
        (lambda client: client.start({}, headers={"agents-stream-row": "1"}), "reserved"),
        (lambda client: client.start({}, headers={"a": "b" * 20_000}), "over 16,384 bytes"),
        (lambda client: client.start({"a": object()}, strict=True), "not JSON"),
        (lambda client: client.history("T-1"), "'T-1' is not a run ID"),
        (lambda client: client.run({}, timeout="soon"), "'soon' is not a duration"),
        (lambda client: client.retry("a" * 32), "takes DeadLetters, not a str"),
        (lambda client: asyncio.to_thread(asyncio.run, client.run({})), "another event loop"),
        (lambda client: client.__aenter__(), "open already"),
    ],
)
async def test_a_wrong_call_says_what_is_wrong_and_sends_nothing(flow_file, call, words):
    async with Client.local(flow_file(ECHO)) as client:
        with pytest.raises(AgentsStreamError, match=words):
            await call(client)
        ledger = await client.ledger()
    assert (ledger.received, ledger.backlog) == (0, 0)


async def test_a_fault_of_the_local_runtime_reaches_whoever_waits(flow_file, monkeypatch):
    def broken(*_):
        raise RuntimeError("planted")

    monkeypatch.setattr(LocalRuntime, "commit", broken)
    async with Client.local(flow_file(ECHO)) as client:
        with pytest.raises(RuntimeError, match="planted"):
            await client.run({"n": 1}, timeout=10)


async def test_a_local_client_follows_the_clock_that_it_is_given(flow_file):
    clock = JumpingClock()
    async with Client.local(flow_file("nodes: {a: {type: delay, for: 3d}}"), clock=clock) as client:
        async with client.traces() as traces:
            handle = await client.start({})
            while (await anext(traces)).status != "waiting":
                pass
        clock.jump_to(clock.time() + 3 * 86400)
        result = await handle.result(10)
    assert (result.finished_at - result.started_at).days == 3


def test_the_library_logs_to_stderr_and_never_to_stdout(flow_file, model, kafka):
    model.reply_with(refusal(503, "busy", retry_after=0.1), answer("fine"))
    program = textwrap.dedent("""
        import asyncio, sys
        from agents_stream import Client

        async def main():
            async with Client.local(sys.argv[1]) as client:
                assert (await client.run({})).output == {"content": "fine"}
            async with Client(sys.argv[1], sys.argv[2]) as client:
                await client.start({})

        asyncio.run(main())
    """)
    file = flow_file("nodes: {a: {type: agent, prompt: hi}}")
    done = subprocess.run(
        [sys.executable, "-c", program, file, kafka.bootstrap], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "busy" in done.stderr


@pytest.mark.parametrize("opening", ["Client.local(flow)", "Client(flow)"])
def test_the_readmes_ten_lines_run(cli, model, name, tmp_path, opening):
    (program,) = python_in("README.md")
    assert len([line for line in program.splitlines() if line]) <= 10
    model.reply_with(answer({"category": "card", "urgent": True}))
    cli("init", name)
    (tmp_path / name).rename(tmp_path / "my_flow")
    variables = {"LLM_PROVIDER": "openai", "LLM_URL": model.url}
    if opening == "Client(flow)":
        cli.start("worker", "my_flow/flow.yaml", **variables)
    program = program.replace("Client.local(flow)", opening)
    done = cli("-c", program, command=[sys.executable], **variables)
    assert done.stdout == "succeeded {'category': 'card', 'queue': 'card-urgent'}\n"


async def test_closing_ends_a_stream_whose_reader_swallows_a_cancellation(flow_file, monkeypatch):
    reading = asyncio.Event()

    async def follow(*_):
        reading.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        yield await asyncio.Future()

    monkeypatch.setattr(concurrency, "CANCEL_AGAIN_SECONDS", 0.01)
    monkeypatch.setattr(LocalRuntime, "follow", follow)
    async with Client.local(flow_file(ECHO)) as client:
        first = asyncio.ensure_future(anext(client.results()))
        await reading.wait()
    with pytest.raises(AgentsStreamError, match="closed while one of its streams"):
        async with asyncio.timeout(5):
            await first


async def test_a_lookup_that_times_out_does_not_say_that_the_run_goes_on(flow_file, monkeypatch):
    async with Client.local(flow_file(ECHO)) as client:
        ended = await client.run({"n": 1})
        monkeypatch.setattr(LocalRuntime, "read_key", lambda *_: asyncio.Future())
        with pytest.raises(TimeoutError, match="not known whether it has ended"):
            await client.handle(ended.run_id).result(timeout=0.01)
