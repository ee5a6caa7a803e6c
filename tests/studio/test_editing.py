import codecs
import stat

import pytest

from agents_stream.nodes.types import NODE_TYPES
from agents_stream.studio.editing.credentials import CredentialRedactor
from agents_stream.studio.forms import describe_forms
from agents_stream.tools.types import TOOL_TYPES

FLOW = """
# Kept.
nodes:
  a: {type: agent, prompt: "Hello {{ $vars.start.output }}"}  # and this
"""
WITH_SECRETS = """
models:
  default:
    provider: openai
    model: ${WHICH}
    base_url: http://bob:PLANTED1@127.0.0.1:1/v1
    # api_key: PLANTED-in-a-comment
    api_key: "PLANTED2\\\\with'marks"
    headers: {Authorization: Bearer PLANTED3}
  other: {provider: openai, model: m, api_key: "${UNSET_ONE:-PLANTED4}"}
connections:
  books: {database: "sqlite:///x.db?password=PLANTED5"}
nodes:
  a:
    type: process
    description: It once used sk-PLANTED6abcdefghijklmnopqrstuv and PLANTED3.
    command: [echo, --token, PLANTED7, --api-key=PLANTED8]
    env: {SHOP_PASSWORD: PLANT9, PIN_SECRET: 70707070, OTHER: "${SHOP_KEY}"}
    parameters: {token: string}
    args: {token: "{{ $vars.start.output.id }}"}
"""


async def edit(client, change, method="PUT", path="/flow"):
    flow = (await client.get("/flow")).json()
    change(flow["content"])
    body = {key: flow[key] for key in ("revision", "content")}
    return await client.request(method, path, json=body)


def set_prompt(text):
    return lambda content: content["nodes"]["a"].update(prompt=text)


@pytest.mark.parametrize(("bom", "newline"), [(b"", b"\n"), (codecs.BOM_UTF8, b"\r\n")])
async def test_saving_keeps_all_else_of_the_file(studio_api, flow_file, tmp_path, bom, newline):
    file = flow_file(FLOW)
    file.write_bytes(before := bom + file.read_bytes().replace(b"\n", newline))
    file.chmod(0o640)
    (link := tmp_path / "link.yaml").symlink_to(file)
    saved = await edit(await studio_api(link), set_prompt("Grüß ${WHO:-you}"))
    assert saved.json()["problems"] == []
    after = before.replace(b"Hello {{ $vars.start.output }}", "Grüß ${WHO:-you}".encode())
    assert file.read_bytes() == after
    assert link.is_symlink() and stat.S_IMODE(file.stat().st_mode) == 0o640


async def test_a_file_that_changed_on_disk_is_not_overwritten(studio_api, flow_file):
    file = flow_file(FLOW)
    theirs = file.read_text() + "# Theirs.\n"

    def change(content):
        set_prompt("Mine.")(content)
        file.write_text(theirs)

    answer = await edit(await studio_api(file), change)
    assert answer.status_code == 409 and "has changed on disk" in answer.json()["detail"]
    assert file.read_text() == theirs


async def test_a_draft_is_checked_without_being_written(studio_api, flow_file):
    before = (file := flow_file(FLOW)).read_text()
    answer = await edit(
        await studio_api(file), set_prompt("{{ $vars.strt }}"), "POST", "/flow/check"
    )
    (problem,) = answer.json()["problems"]
    assert problem["path"] == ["nodes", "a", "prompt"] and "'start'?" in problem["message"]
    assert answer.json()["version"] is None and file.read_text() == before


async def test_no_secret_is_sent_and_none_is_lost(studio_api, flow_file, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "PLANTED-variable")
    monkeypatch.setenv("WHICH", "PLANTED-under-a-plain-name")
    before = (file := flow_file(WITH_SECRETS)).read_text()
    client = await studio_api(file)

    def change(content):
        content["nodes"] = {"b": content["nodes"]["a"]}
        content["models"]["default"]["base_url"] += "/x"

    saved = await edit(client, change)
    said = {(each["warning"], each["message"].split(",")[0]) for each in saved.json()["problems"]}
    assert said == {(True, "a credential is written here")}
    assert file.read_text() == before.replace("  a:", "  b:").replace("/v1", "/v1/x")
    shown = saved.json()["content"]["nodes"]["b"]
    assert shown["env"]["OTHER"] == "${SHOP_KEY}" and shown["parameters"] == {"token": "string"}
    assert shown["args"] == {"token": "{{ $vars.start.output.id }}"}

    event = {"id": "PLANTED-variable PLANTED3 PLANTED-under-a-plain-name"}
    session = (await client.post("/debug-sessions", json={"event": event})).json()
    stop = await client.post(f"/debug-sessions/{session['id']}/step")
    assert stop.json()["stop"]["vars"]["start"]["output"] == {"id": "${SHOP_KEY} [secret] ${WHICH}"}
    quoting = await edit(
        client, lambda flow: flow.update(partitions="${WHICH}"), "POST", "/flow/check"
    )
    assert "${WHICH}" in quoting.json()["problems"][0]["message"]
    for answer in (saved, stop, quoting):
        assert "PLANT" not in answer.text and "70707070" not in answer.text


async def test_a_change_that_cannot_be_written_names_its_place(studio_api, flow_file):
    file = flow_file("nodes:\n  a: &base\n    type: agent\n    ? prompt\n    : x\n")
    before = file.read_text()
    detail = (await edit(await studio_api(file), set_prompt("y"))).json()["detail"]
    assert "nodes.a.prompt can't be written" in detail
    assert "anchor &base" in detail and "with a text editor" in detail
    assert file.read_text() == before


def test_a_records_key_is_no_credential():
    content = {"conversation": {"key": "$vars.id"}, "node": {"type": "publish", "key": "order-1"}}
    shown = CredentialRedactor(content | {"auth": {"key": "PLANTED"}}, is_data=False).shown
    assert shown.pop("auth")["key"].startswith("[secret ") and shown == content


async def test_undo_brings_back_a_credential_that_a_save_replaced(studio_api, flow_file):
    file = flow_file('nodes: {a: {type: http, url: "http://x/", headers: {token: PLANTED-1}}}\n')
    before, client = file.read_text(), await studio_api(file)
    earlier = (await client.get("/flow")).json()["content"]
    await edit(client, lambda flow: flow["nodes"]["a"]["headers"].update(token="other"))
    assert "PLANTED" not in file.read_text()
    await edit(client, lambda flow: flow.update(earlier))
    assert file.read_text() == before


async def test_a_file_that_stops_being_yaml_is_reported(studio_api, flow_file):
    client = await studio_api(file := flow_file(FLOW))
    file.write_text("name: x\n\tnodes: 1\n")
    flow = (await client.get("/flow")).json()
    assert flow["content"] is None and flow["problems"][0]["line"] == 2
    refused = await client.post("/runs", json={"event": {}})
    assert refused.status_code == 400 and "Fix the flow first" in refused.json()["detail"]


def test_forms_have_every_key_of_every_node_and_tool():
    found = describe_forms()
    for family, kinds in (("node", NODE_TYPES), ("tool", TOOL_TYPES)):
        for name, kind in kinds.items():
            keys = found.families[family].members[name].keys
            assert [key.name for key in keys] == kind.known_keys()
    agent = {key.name: key.shape for key in found.families["node"].members["agent"].keys}
    assert (agent["prompt"].kind, agent["next"].kind) == ("template", "targets")
    assert (agent["tools"].of.name, agent["outputs"].of.kind) == ("tool", "field")
    # A base class as a form would offer none of its subclasses' keys.
    assert [
        name for name, form in found.forms.items() if form.description.startswith("Keys that all")
    ] == []
