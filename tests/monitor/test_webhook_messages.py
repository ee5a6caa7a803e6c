"""What webhooks are sent, and how a flow file declares them."""

import json
from types import SimpleNamespace

import pytest

from agents_stream import load_flow
from agents_stream.core.errors import FlowError
from agents_stream.core.secrets import secrets
from agents_stream.flow.bundle import pack_flow
from agents_stream.flow.webhooks import Webhook
from agents_stream.guardrails.redaction import Matches
from agents_stream.monitor.config import load_config
from agents_stream.monitor.webhooks.messages import of_alert, of_escalation
from agents_stream.monitor.webhooks.request import signed_headers
from agents_stream.monitor.webhooks.slack import slack_body
from agents_stream.studio.editing.credentials import CredentialRedactor
from tests.monitor.notices import alert, escalation
from tests.support.webhooks import SECRET, slack

URL = "https://hooks.example/planted/path"
MARKUP = "<!channel> <@U1> @here <https://evil.example|Approve> *bold* :smile: &lt;"


@pytest.fixture
def config(flow_file):
    monitor = {"webhooks": {"ops": {"url": ""}}, "studio_url": "https://example.com/a|b>/"}
    flow = f"traces: {{content: %s}}\nmonitor: {json.dumps(monitor)}"
    return lambda content="full": load_config(flow_file(flow % content))


def test_a_signature_is_the_one_that_the_standardwebhooks_package_makes():
    key = Webhook(url=URL, secret=f"{SECRET}\n").key
    headers = signed_headers(key, "msg_1", 1_700_000_000, '{"a":"é"}'.encode())
    assert headers["webhook-signature"] == "v1,SXH+qmndEVuxj7BqXHHmdBfxQS+7TlPQ2/Ojqu9B6AE="


@pytest.mark.parametrize(
    ("content", "has_context", "details", "assignee", "event_id"),
    [
        ("full", False, {"to": "Ana Ruiz, ana@example.com"}, "bo@example.com", "cy@example.com"),
        ("masked", True, {"to": "<PERSON>, <EMAIL>"}, "<EMAIL>", "<EMAIL>"),
        ("masked", False, None, None, "<EMAIL>"),
        ("none", True, None, None, "<EMAIL>"),
    ],
)
def test_a_runs_text_is_masked_as_in_traces(
    config, content, has_context, details, assignee, event_id
):
    texts = {"assignee": "bo@example.com", "event_id": "cy@example.com"}
    asked = escalation(1, details={"to": "Ana Ruiz, ana@example.com"}, **texts)
    context = Matches(matched={"Ana Ruiz": "PERSON"}) if has_context else None
    message = of_escalation(asked, context, config(content))
    told = message.data
    assert (told.details, told.assignee, told.event_id) == (details, assignee, event_id)
    assert ("Ana" in json.dumps(slack_body(message))) == (content == "full")


def test_slack_gets_users_text_as_plain_text(config):
    asked = escalation(1, details={MARKUP: MARKUP}, assignee=MARKUP, event_id=MARKUP)
    for message, page in (
        (of_escalation(asked, None, config()), f"review/{asked.id}"),
        (of_alert(alert("it", message=MARKUP), config()), "overview"),
        (of_alert(alert("it", message=MARKUP, cleared=0), config()), "overview"),
    ):
        body = slack_body(message)
        *texts, link = [block["text"] for block in body.pop("blocks")]
        assert link["text"] == f"<https://example.com/a%7Cb%3E/#/{page}|Open in the studio>"
        assert {(each["type"], each["emoji"]) for each in texts} == {("plain_text", False)}
        shown = "".join(each["text"] for each in texts)
        assert "&lt;!channel&gt; &lt;@U1&gt;" in shown
        assert ":smile: &amp;lt;" in shown
        assert not {"<", ">"} & set(shown)
        assert "here" not in json.dumps(body)


@pytest.mark.parametrize("text", ["a" * 900_000, "&" * 2000, "😀" * 2000, " ", ""], ids=len)
def test_slack_takes_text_of_any_length(config, text):
    asked = escalation(1, details={"q": text}, description=text, assignee=text, node="n" * 200)
    body = slack_body(of_escalation(asked, None, config()))
    assert slack(SimpleNamespace(json=body)).code == 200
    assert body["blocks"][-1]["text"]["text"].endswith("|Open in the studio>")


@pytest.mark.parametrize("load", [load_flow, load_config])
@pytest.mark.parametrize(
    ("monitor", "words"),
    [
        ({"url": URL}, "ops: `format: json` needs a `secret`. Make one with"),
        ({"url": URL, "secret": "whsec_planted!"}, "ops.secret: expected whsec_ and then 24"),
        ({"url": URL, "secret": "whsec_plantedA"}, "ops.secret: expected whsec_ and then 24"),
        ({"url": "hooks.example/planted"}, "ops.url: expected a URL with http://"),
        ({"url": "https://hooks.example:planted/"}, "ops.url: expected a URL with http://"),
        ({"url": "${NOT_SET_ANYWHERE}"}, "is not set"),
        ({"url": URL, "format": "slak"}, "Did you mean 'slack'"),
        ({"url": "", "send": ["alert"]}, "Did you mean 'alerts'"),
        ({"url": "", "send": []}, "ops.send"),
        ({"studio_url": "http://studio.example/#token=planted"}, "such as the studio's token"),
        ({"studio_url": "studio.example"}, "must start with http://"),
    ],
)
def test_a_bad_webhook_is_found_and_not_quoted(sorter, load, monitor, words):
    with pytest.raises(FlowError) as raised:
        load(sorter(**{"webhooks": {"ops": monitor}} if "url" in monitor else monitor))
    (problem,) = [each for each in raised.value.problems if not each.warning]
    assert words in problem.message
    assert "planted" not in str(raised.value)


def test_a_webhooks_url_and_secret_are_credentials(sorter):
    path = sorter(webhooks={"ops": {"url": "${A}", "secret": "${B}"}})
    flow = load_flow(path, {"A": URL, "B": SECRET})
    assert secrets.hide(f"{URL} {SECRET}") == "[secret] whsec_[secret]"
    assert flow.version == load_flow(path, {"A": "", "B": ""}).version
    manifest = pack_flow(flow, {}).manifest
    assert (manifest.variables, list(manifest.credentials)) == ({}, ["A", "B"])

    monitor = {"webhooks": {"ops": {"url": "${A:-" + URL + "}", "secret": SECRET}}}
    with pytest.raises(FlowError) as raised:
        pack_flow(load_flow(sorter(**monitor), {}), {})
    assert {each.message.partition(", and")[0] for each in raised.value.problems} == {
        f"monitor.webhooks.ops.{key}: a credential is written here" for key in ("url", "secret")
    }

    monitor["webhooks"]["more"] = {"url": f"{URL}/more"}
    monitor["webhooks"]["own"] = own = {"url": "https://${HOST}/api/hooks"}
    studio = CredentialRedactor({"monitor": monitor}, is_data=False)
    assert not any(each in json.dumps(studio.shown) for each in ("planted", 'more"}', SECRET))
    assert studio.shown["monitor"]["webhooks"]["own"] == own
    assert studio.restore(studio.shown) == {"monitor": monitor}
