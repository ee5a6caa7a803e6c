import asyncio
import json
import time

from agents_stream.core.errors import Fault, ModelError
from agents_stream.models.limiter import Limiter
from agents_stream.models.settings import ModelSettings
from tests.models.test_outages import AGENT, model_of, run_together
from tests.support.kafka import eventually
from tests.support.servers import after, answer, refusal


def hang(_request):
    return asyncio.sleep(600)


def with_fallback(model, api, silence="1s"):
    api.reply_with(answer("spare"))
    return f"""
        models:
          default:
            {{provider: openai, model: one, base_url: "{model.url}", fallback: spare, max_silence: {silence}}}
          spare: {{provider: openai, model: two, base_url: "{api.url}"}}
        {AGENT}
        """


def contents(results):
    return [result.output["content"] for result in results]


def test_by_default_a_hang_is_noticed_within_a_minute():
    settings = ModelSettings(provider="openai", model="any")
    assert settings.max_silence < 60 < settings.timeout


def failed_attempts(kafka, name):
    spans = [span for trace in kafka.wait_for(f"{name}.traces", 10) for span in trace["spans"]]
    return str([span.get("failed_attempts") for span in spans])


def test_a_hang_is_reported_and_the_fallback_takes_calls_under_way(
    cli, kafka, model, api, flow_file, name
):
    model.script = hang
    worker = cli.start("worker", flow := flow_file(with_fallback(model, api, "2s"))).ready()
    kafka.produce(f"{name}.input", [{}] * 5)
    assert {r["output"]["content"] for r in kafka.wait_for(f"{name}.results", 5)} == {"spare"}
    assert "by the time that its fallback did" in failed_attempts(kafka, name)
    health = json.loads(worker.get("/healthz")[1])
    assert (health["status"], "answered nothing" in health["reasons"][0]) == ("degraded", True)
    assert worker.events("model paused")[0]["fault"] == "timeout"
    eventually(lambda: "'spare', takes the calls" in cli("status", flow).stdout)

    model.reply_with(answer("own"))
    eventually(lambda: worker.health() == "ok")
    kafka.produce(f"{name}.input", [{}])
    assert kafka.wait_for(f"{name}.results", 6)[-1]["output"]["content"] == "own"
    assert eventually(lambda: worker.metric("agents_stream_model_in_flight") == 0)


def test_without_a_fallback_a_hang_pauses_and_its_calls_are_sent_again(
    cli, kafka, model, flow_file, name
):
    model.script = hang
    flow = flow_file(AGENT, max_silence="2s", max_in_flight=3)
    worker = cli.start("worker", flow).ready()
    kafka.produce(f"{name}.input", [{}] * 5)
    assert "answered nothing" in eventually(lambda: cli.status(flow)["nodes"]["a"]["paused"])
    assert worker.health() == "paused"
    model.reply_with(answer("fine"))
    assert {r["status"] for r in kafka.wait_for(f"{name}.results", 5)} == {"succeeded"}
    assert (worker.health(), len(worker.events("model resumed"))) == ("ok", 1)
    assert "it was sent again" in failed_attempts(kafka, name)


def test_a_flow_and_its_child_share_a_pause_ramp_up_and_keep_their_limits(
    cli, model, flow_file, write, name
):
    def script(request):
        # The child's calls begin only after the refusal of the parent's.
        if request is model.seen[0]:
            return refusal(429, "slow down", retry_after=5)
        return after(1, answer("fine"))

    model.script = script
    flow_file("nodes: {a: {type: agent, prompt: child}}", "child.yaml", f"{name}_child")
    flow = flow_file(
        """
        nodes:
          fork: {type: script, code: return 1, next: [own, nap]}
          own: {type: agent, prompt: parent, next: join}
          nap: {type: delay, for: 2s, next: many}
          many:
            type: for_each
            items: "{{ Array(40).fill(0) }}"
            parallel: 40
            nodes: {child: {type: flow, path: child.yaml}}
            next: join
          join: {type: merge}
        """,
        max_in_flight=1,
    )
    assert "1 succeeded" in cli("run", flow, "--input", write("in.jsonl", [{"n": 1}])).stderr
    refused, *later = model.seen
    assert later[0].at - refused.at >= 4.99
    assert sum(request.at < refused.at + 5.3 for request in later) < 12
    assert model.most_in_flight > 2


async def test_calls_start_slowly_after_a_pause():
    limiter, starts = Limiter(256), []
    began = time.monotonic()
    limiter.refused(began, ModelError(Fault.THROTTLED, "", retry_after=0.05), "")

    async def start():
        await limiter.enter()
        starts.append(time.monotonic() - began)

    await asyncio.gather(*(start() for _ in range(20)))
    assert sum(at < 0.3 for at in starts) <= 4


async def test_a_slow_model_that_answers_the_probe_keeps_its_calls(bench, model, api):
    model.script = lambda request: after(0 if request.is_probe else 3, answer("own"))
    flow = await bench(with_fallback(model, api, "2s"))
    assert (contents(await run_together(flow, "ab")), api.seen) == (["own"] * 2, [])


async def test_a_single_slot_server_answers_each_call_once(bench, model):
    slot = asyncio.Lock()

    async def one_at_a_time(request):
        async with slot:
            return await after(0 if request.is_probe else 1.2, answer("own"))

    model.script = one_at_a_time
    flow = await bench(AGENT, max_silence="500ms")
    assert (contents(await run_together(flow, "ab")), len(model.calls)) == (["own"] * 2, 2)


async def test_a_model_that_proved_slow_is_given_its_time(bench, model, api):
    model.script = lambda _: after(2, answer("own"))
    flow = await bench(with_fallback(model, api))
    await flow.start()
    await asyncio.to_thread(eventually, lambda: model_of(flow).meter.calls)
    api.seen.clear()
    assert (contents([await flow.run()]), api.seen) == (["own"], [])


async def test_a_late_answer_counts_if_the_fallback_refuses(bench, model, api):
    model.script = lambda _: after(1.5, answer("own"))
    flow = await bench(with_fallback(model, api, "500ms"))
    api.reply_with(refusal(400, "prompt is too long"))
    assert contents([await flow.run()]) == ["own"]


async def test_a_fallback_with_other_options_is_not_paused_with_its_model(bench, model):
    model.script = lambda r: (
        answer("fine") if "service_tier" in r.json else refusal(429, "", retry_after=900)
    )
    same = f'provider: openai, model: one, base_url: "{model.url}"'
    flow = await bench(f"""
        models:
          default: {{{same}, fallback: spare}}
          spare: {{{same}, options: {{service_tier: priority}}}}
        {AGENT}
        """)
    assert contents([await flow.run()]) == ["fine"]
