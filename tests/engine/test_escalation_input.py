"""What a reviewer is shown of the run's input."""

import pytest

from tests.support.servers import Status

TEXT = "Platinum plan, ann@example.org"
MASK = "{check: rule, stage: pre, action: mask, contains: [Platinum]}"


def flow(guardrail="", content="masked"):
    return f"""
    traces: {{content: {content}}}
    nodes:
      a: {{type: agent, prompt: "{{{{ $vars.start.output.text }}}}", guardrails: [{guardrail}], next: b}}
      b: {{type: http, method: POST, url: "${{API}}", next: ask}}
      ask: {{type: escalation, args: {{question: "?"}}}}
    """


@pytest.mark.parametrize(
    ("guardrail", "content", "while_open", "once_closed"),
    [
        ("", "masked", "Platinum plan, <EMAIL>", "Platinum plan, <EMAIL>"),
        ("", "none", None, None),
        (MASK, "masked", "<MATCH_1> plan, <EMAIL>", None),
        (MASK, "full", "<MATCH_1> plan, ann@example.org", None),
    ],
)
async def test_it_is_masked_as_the_flow_asks(bench, guardrail, content, while_open, once_closed):
    opened = await bench(flow(guardrail, content))
    await opened.start({"text": TEXT})
    (asked,) = opened.escalations
    shown = [await opened.client.escalation_input(asked)]
    await opened.decide(asked, "approve")
    shown.append(await opened.client.escalation_input(asked))
    assert [each.event and each.event["text"] for each in shown] == [while_open, once_closed]
    assert all(bool(each.missing) == (each.event is None) for each in shown)


async def test_a_retry_shows_the_input_of_the_run_that_failed(bench, api):
    api.reply_with(Status(400, "no"), {})
    opened = await bench(flow())
    await opened.run({"text": "hello"})
    await opened.client.retry(*opened.dead_letters)
    await opened.settle()
    assert (await opened.client.escalation_input(opened.escalations[0])).event == {"text": "hello"}
