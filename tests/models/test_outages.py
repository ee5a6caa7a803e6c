import asyncio
import random
import time
from email.utils import formatdate

import pytest

from agents_stream.core.errors import Fault
from agents_stream.runtime.kafka.embedded.server import free_port
from tests.support.gates import until
from tests.support.kafka import eventually
from tests.support.servers import Server, Status, after, answer, refusal

AGENT = "nodes: {a: {type: agent, prompt: '{{ $vars.start.output.text ?? \"hi\" }}'}}"


def model_of(flow, name="default"):
    return flow.engine.models[name]


async def run_together(flow, texts):
    for text in texts:
        await flow.enqueue({"text": text})
    records = flow.take_all_pending()
    await asyncio.gather(*map(flow.runtime.deliver, records))
    return flow.results


@pytest.mark.parametrize(
    "header",
    [
        lambda: {"retry_after": 2},
        lambda: {"retry_after_ms": 2000},
        lambda: {"retry_after": formatdate(time.time() + 3, usegmt=True)},
    ],
)
async def test_retry_after_holds_back_every_call_to_the_model(bench, model, header):
    flow = await bench(AGENT)
    # The date is worked out when the request arrives, however late that is.
    model.reply_with(lambda _: refusal(429, "slow down", **header()), answer("fine"))
    first = asyncio.ensure_future(flow.run())
    await asyncio.to_thread(eventually, lambda: model_of(flow).outage)
    await asyncio.gather(first, run_together(flow, "abc"))
    refused, *later = model.seen
    assert len(later) == 4
    assert min(request.at for request in later) - refused.at >= 1.99


@pytest.mark.parametrize(
    ("reply", "fault", "words"),
    [
        (refusal(429, "You exceeded your quota", "insufficient_quota"), Fault.QUOTA, "top it up"),
        (refusal(400, "Your credit balance is too low"), Fault.QUOTA, "out of credit"),
        (refusal(429, "Rate limit reached"), Fault.THROTTLED, "throttling"),
        (refusal(401, "Incorrect key"), Fault.CREDENTIALS, "`api_key`"),
        (
            Status(400, [{"error": {"message": "API key not valid."}}]),
            Fault.CREDENTIALS,
            "not valid",
        ),
        (refusal(403, "No access"), Fault.FORBIDDEN, "rights of its `api_key`"),
        (Status(404, "page not found"), Fault.NOT_FOUND, "/v1"),
        (Status(503, "<h1>down</h1>"), Fault.SERVER, "503"),
        ({"error": {"code": 502, "message": "upstream died"}}, Fault.SERVER, "upstream died"),
    ],
)
async def test_an_outage_pauses_says_why_and_keeps_the_run(bench, model, reply, fault, words):
    flow = await bench(AGENT, max_attempts=1)
    model.reply_with(reply)
    running = asyncio.ensure_future(flow.run())
    outage = await asyncio.to_thread(eventually, lambda: model_of(flow).outage)
    assert (outage.fault, words in outage.reason) == (fault, True)
    model.reply_with(answer("fine"))
    assert (await running).status == "succeeded"
    assert model_of(flow).outage is None


async def test_a_server_that_starts_late_is_waited_for(bench):
    port = free_port()
    flow = await bench(AGENT, base_url=f"http://127.0.0.1:{port}")
    running = asyncio.ensure_future(flow.run())
    outage = await asyncio.to_thread(eventually, lambda: model_of(flow).outage)
    assert "Connection refused" in outage.reason
    with Server(lambda _: answer("fine"), port):
        assert (await running).status == "succeeded"


async def test_a_5xx_outage_fails_nothing_and_is_not_hammered(bench, model):
    flow = await bench(AGENT, max_attempts=2)

    def over_at():
        """The outage lasts for 5 s after the first calls, which a busy machine sends late."""
        return model.seen[:100][-1].at + 5

    model.script = lambda r: answer("fine") if r.at > over_at() else refusal(500, "down")
    results = await run_together(flow, map(str, range(100)))
    assert [result.status for result in results] == ["succeeded"] * 100
    assert sum(over_at() - 3 < request.at < over_at() for request in model.seen) < 30


@pytest.mark.parametrize(("others", "status"), [(0, 500), (20, 500), (3, 403)])
async def test_a_request_that_is_always_refused_fails_alone(bench, model, others, status):
    flow = await bench(AGENT, max_attempts=3)
    model.script = lambda r: refusal(status, "it broke") if r.prompt == "poison" else answer("fine")
    results = await run_together(flow, ["poison", *map(str, range(others))])
    (failed,) = [result for result in results if result.status != "succeeded"]
    assert (failed.error.code, "it broke" in failed.error.message) == ("model_error", True)
    assert sum(request.prompt == "poison" for request in model.calls) == 3


async def test_a_flaky_provider_fails_no_run(bench, model):
    flow, dice = await bench(AGENT), random.Random(1)
    model.script = lambda _: refusal(502, "flaky") if dice.random() < 0.4 else answer("fine")
    results = await run_together(flow, map(str, range(200)))
    assert {result.status for result in results} == {"succeeded"}


async def test_a_request_that_always_times_out_fails(bench, model):
    flow = await bench(AGENT, timeout="200ms", max_attempts=2)
    model.script = lambda request: after(0 if request.is_probe else 5, answer("fine"))
    error = (await flow.run()).error
    assert (error.code, "Raise its `timeout`" in error.message) == ("model_timeout", True)


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (refusal(400, "This model's maximum context length is 8192 tokens"), "input_too_long"),
        (refusal(429, "Request too large for this model on tokens per min"), "input_too_long"),
        (refusal(422, "messages: invalid"), "model_rejected"),
    ],
)
async def test_a_rejected_request_is_not_retried(bench, model, reply, code):
    model.reply_with(reply)
    assert (await (await bench(AGENT)).run()).error.code == code
    assert len(model.seen) == 1


async def test_concurrency_adapts_to_what_the_server_takes(bench, model):
    flow = await bench(AGENT, max_in_flight=200)
    busy = refusal(429, "busy", retry_after_ms=20)
    model.script = lambda _: busy if model.in_flight > 20 else after(0.05, answer("fine"))
    results = await run_together(flow, map(str, range(600)))
    assert {result.status for result in results} == {"succeeded"}
    assert model_of(flow).limiter.limit < 100
    assert len(model.seen) < 600 * 2


async def test_max_in_flight_is_a_ceiling(bench, model):
    model.script = lambda _: after(0.1, answer("fine"))
    await run_together(await bench(AGENT, max_in_flight=7), map(str, range(30)))
    assert model.most_in_flight == 7


@pytest.mark.parametrize("rate", [{"requests_per_minute": 600}, {"tokens_per_minute": 9000}])
async def test_rates_space_the_calls(bench, model, rate):
    flow = await bench(AGENT, **rate)
    # Not timed from the first arrival, which is late by however long connecting takes.
    began = time.monotonic()
    await run_together(flow, ["x" * 60] * 11)  # 15 tokens each
    assert len(model.seen) == 11
    assert [turn for turn, call in enumerate(model.seen) if call.at - began < turn * 0.1] == []


async def test_a_fallback_takes_over_and_hands_back(bench, model, api):
    flow = await bench(f"""
        models:
          default: {{provider: openai, model: one, base_url: "{model.url}", fallback: spare}}
          spare: {{provider: openai, model: two, base_url: "{api.url}"}}
        {AGENT}
        """)
    model.reply_with(refusal(429, "busy", retry_after=1), answer("first"))
    api.reply_with(answer("second"))
    assert [(await flow.run()).output["content"] for _ in range(3)] == ["second"] * 3
    assert model_of(flow).outage is None
    await until(lambda: not model_of(flow).limiter.paused)
    assert (await flow.run()).output["content"] == "first"
