"""`quota` in one process, with no broker."""

import asyncio
import time

import pytest
from structlog.testing import capture_logs

from agents_stream import Client, FlowError, load_flow
from agents_stream.models.quotas.claims import limits_of
from agents_stream.models.quotas.quota import Quotas
from tests.support.gates import until
from tests.support.servers import answer, refusal

AGENT = "nodes: {a: {type: agent, prompt: hi}}"


def too_early(calls, began, gap):
    """The turns of the calls that came before the limit allowed, give or take one."""
    return [turn for turn, call in enumerate(calls) if call.at - began < (turn - 1) * gap]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"quota": "team"}, "quota 'team' has no limit to share. Add `requests_per_minute`"),
        ({"quota": "My Team", "requests_per_minute": 1}, "as in 'my_team'"),
    ],
)
def test_check_refuses(flow_file, settings, words):
    with pytest.raises(FlowError, match=words):
        load_flow(flow_file(AGENT, **settings))


def test_check_warns_of_two_limits_for_one_quota(flow_file):
    (warning,) = load_flow(
        flow_file(f"""
        models:
          default: {{provider: openai, model: one, quota: team, requests_per_minute: 60}}
          same: {{provider: openai, model: two, quota: team, requests_per_minute: 60}}
          other: {{provider: openai, model: two, quota: team, requests_per_minute: 90}}
        {AGENT}
        """)
    ).warnings
    assert "models.other.quota: model 'default' gives this quota other limits" in str(warning)


async def test_two_flows_in_a_process_share_the_lower_limit(flow_file, model):
    slow = load_flow(flow_file(AGENT, flow="slow", quota="team", requests_per_minute=600))
    fast = load_flow(flow_file(AGENT, flow="fast", quota="team", requests_per_minute=6000))
    with capture_logs() as logs:
        async with Client.local(slow) as one, Client.local(fast) as other:
            began = time.monotonic()
            results = await asyncio.gather(*(each.run({}) for each in [one, other, other] * 4))
    assert [result.status for result in results] == ["succeeded"] * 12
    assert too_early(model.seen, began, 0.1) == []
    (warning,) = [line for line in logs if line.get("quota") == "team"]
    assert warning["limits"] == "requests_per_minute: 600; requests_per_minute: 6000"


async def test_a_replys_tokens_delay_the_next_call_whose_span_says_so(bench, model):
    flow = await bench(AGENT, quota="team", tokens_per_minute=120_000)
    model.reply_with(answer("long", prompt_tokens=3000), answer("short"))
    began = time.monotonic()
    await flow.run()
    await flow.run()
    assert model.seen[1].at - began >= 1.5
    spans = [span for trace in flow.traces for span in trace.spans if span.name.startswith("chat")]
    first, second = (span.attributes["agents_stream.quota_wait_seconds"] for span in spans)
    assert first < second


async def test_calls_that_wait_for_a_quota_go_to_the_fallback_in_an_outage(bench, model, api):
    flow = await bench(f"""
        models:
          default:
            {{provider: openai, model: one, base_url: "{model.url}", fallback: spare,
              quota: team, requests_per_minute: 60}}
          spare: {{provider: openai, model: two, base_url: "{api.url}"}}
        {AGENT}
        """)
    model.reply_with(refusal(429, "busy", retry_after=600))
    api.reply_with(answer("spare"))
    for _ in range(40):
        await flow.enqueue({})
    async with asyncio.timeout(20):  # without refunds, each would wait a second for its turn
        await asyncio.gather(*map(flow.runtime.deliver, flow.take_all_pending()))
    assert len(api.calls) == 40


async def test_a_cancelled_call_leaves_its_turn_to_the_next():
    async with Quotas().join("team", limits_of(1, None)) as quota:
        early, late, last = (asyncio.create_task(quota.spend(10)) for _ in range(3))
        await asyncio.sleep(0)
        early.cancel()
        while len(quota.account.waiting) > 1:
            await asyncio.sleep(0)
        assert late.cancel()  # it has been given the turn, and not yet woken
        await until(last.done, seconds=20)
        assert last.result().amount.requests == 1
        assert not quota.account.waiting
