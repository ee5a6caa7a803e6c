"""A program that calls every route of release 0086bec, and holds each answer to that release's
OpenAPI document. `--studio-of 0086bec` shows that it passes there too."""

import asyncio
import json
from pathlib import Path

import jsonschema

from tests.support.servers import Status, answer, call, calls

RELEASED = json.loads((Path(__file__).parents[2] / "formats/v1/openapi.json").read_text())
for schema in RELEASED["components"]["schemas"].values():
    # A later release may add fields, and must give every one that there was.
    schema.pop("additionalProperties", None)
    schema["required"] = list(schema.get("properties", ()))

FLOW = """
input: {id: id, fields: {id: string}}
nodes:
  sort:
    type: agent
    prompt: "{{ $vars.start.output.id }}"
    outputs: {topic: {type: string, enum: [card, fee]}}
    tools: {find: {type: http, parameters: {order: string}, url: "${API}/{{ $args.order }}"}}
    next: ask
  ask: {type: escalation, args: {question: Pay it}, fields: {amount: number}, next: pay}
  pay: {type: http, method: POST, url: "${API}/pay", body: "{{ $vars.ask.output.fields }}"}
"""


def sort(request):
    if "tools" in request.json and not request.tool_results:
        return calls(call("find", {"order": "A1"}, "c1"))
    return answer({"topic": "card"})


class Program:
    def __init__(self, client):
        self.client = client
        self.uncalled = {
            f"{method.upper()} {path.removeprefix('/api')}"
            for path, methods in RELEASED["paths"].items()
            for method in methods
        }

    async def __call__(self, route, *parts, body=None, refused=None, **query):
        method, path = route.split()
        answers = RELEASED["paths"][f"/api{path}"][method.lower()]["responses"]
        url = "/".join(parts[0] if piece.startswith("{") else piece for piece in path.split("/"))
        response = await self.client.request(method, url, json=body, params=query)
        usual = next(iter(answers))
        assert response.status_code == (refused or int(usual)), response.text
        self.uncalled.discard(route)
        if content := answers["4XX" if refused else usual].get("content"):
            schema = content["application/json"]["schema"] | {"components": RELEASED["components"]}
            jsonschema.Draft202012Validator(schema).validate(response.json())
            return response.json()
        return None

    async def until(self, holds, *request, **query):
        async with asyncio.timeout(90):
            while not holds(found := await self(*request, **query)):
                await asyncio.sleep(0.1)
        return found


async def edit_the_flow(ask, flow):
    assert (await ask("GET /session"))["role"] == "owner"
    assert "agent" in (await ask("GET /forms"))["families"]["node"]["members"]
    read = await ask("GET /flow")
    assert (await ask("GET /status"))["revision"] == read["revision"]
    edit = {"revision": read["revision"], "content": read["content"] | {"description": "Pays."}}
    assert (await ask("POST /flow/check", body=edit))["version"]
    await ask("PUT /flow", body=edit)
    assert "description: Pays." in flow.read_text()
    await ask("PUT /flow", body=edit, refused=409)
    await ask("POST /services/{name}/restart", "nothing", refused=404)


async def run_decide_and_retry(ask):
    run = (await ask("POST /runs", body={"event": {"id": "T1"}}))["run_id"]
    await ask("POST /runs", body={"event": {"id": []}}, refused=400)
    inbox = await ask.until(lambda found: found["total"], "GET /escalations", limit=5)
    asked = await ask("GET /escalations/{escalation_id}", inbox["escalations"][0]["id"])
    assert asked["details"]["question"] == "Pay it"
    decision = {"outcome": "approve", "fields": {"amount": 5}, "by": "ops", "comment": "Fine."}
    await ask("POST /escalations/{escalation_id}/decision", asked["id"], body=decision)
    assert (await ask.until(bool, "GET /runs/{run_id}/result", run))["status"] == "failed"
    await ask("POST /escalations/{escalation_id}/decision", asked["id"], body=decision, refused=400)
    await ask.until(lambda found: found["total"], "GET /escalations", closed=True)

    assert [each["run_id"] for each in (await ask("GET /dead-letters"))["letters"]] == [run]
    choice = {"causes": [], "nodes": ["pay"], "runs": [run]}
    retry = (await ask("POST /dead-letters/retries", body=choice))["runs"][run]
    await ask.until(lambda found: found["status"] == "succeeded", "GET /runs/{run_id}", retry)
    return run


async def read_the_figures(ask, run):
    totals = await ask.until(lambda found: found["flow"]["succeeded"], "GET /metrics/totals")
    assert (totals["flow"]["failed"], totals["nodes"]["sort"]["succeeded"]) == (1, 1)
    listed = await ask("GET /runs", status="failed", node="pay", event_id="T1", limit=5)
    assert [each["run_id"] for each in listed["runs"]] == [run]
    await ask.until(lambda found: (found["failed"], found["succeeded"]) == (1, 1), "GET /ledger")
    assert await ask("GET /metrics/series", since="2020-01-01T00:00:00Z", node="sort", points=3)
    assert await ask("GET /alerts", limit=5) == []


async def debug(ask):
    start = {"event": {"id": "T2"}, "breakpoints": ["node:sort"]}
    session = (await ask("POST /debug-sessions", body=start))["id"]

    def do(command, method="POST", **body):
        return ask(f"{method} /debug-sessions/{{session_id}}{command}", session, body=body or None)

    assert (await do("/continue"))["stop"]["node"] == "sort"
    await do("/step")
    await do("/breakpoints", "PUT", breakpoints=["tool:find"])
    assert (await do("/continue"))["stop"]["value"] == {"order": "A1"}
    await do("/edit", path="$args.order", value="'B2'")
    assert (await do("/inspect", expression="$args.order"))["value"] == "'B2'"
    await do("/result", result={"total": 5})
    assert (await do("/continue"))["stop"]["escalation"]
    await do("/decision", outcome="reject", fields={})
    await do("/continue")
    assert (await do("", "GET"))["ending"] == "blocked"
    await do("", "DELETE")


async def evaluate(ask, run):
    await ask("POST /data-sets", body={"name": "cases.yaml", "node": "sort"})
    assert (await ask("POST /data-sets/{name}/cases", "cases.yaml", body={"run_id": run}))["added"]
    assert await ask("GET /data-sets") == ["cases.yaml"]

    async def score():
        job = await ask("POST /evaluation-jobs", body={"data_set": "cases.yaml"})
        job = await ask.until(
            lambda found: found["status"] != "running", "GET /evaluation-jobs/{job_id}", job["id"]
        )
        assert await ask("GET /evaluation-jobs") == [job]
        await ask("DELETE /evaluation-jobs/{job_id}", job["id"])
        return job["evaluation"]

    before = await score()
    read = await ask("GET /data-sets/{name}", "cases.yaml")
    read["content"]["cases"][0]["expected"] = {"topic": "fee"}
    edit = {"revision": read["revision"], "content": read["content"]}
    await ask("PUT /data-sets/{name}", "cases.yaml", body=edit)
    after = await score()
    listed = [(each["id"], each["score"]) for each in await ask("GET /evaluations")]
    assert listed == [(after, 0.5), (before, 1)]
    (case,) = (await ask("GET /evaluations/{evaluation_id}", after))["cases"]
    assert (case["output"]["topic"], case["grades"]["exact_match"]["score"]) == ("card", 0)
    compared = await ask("GET /evaluations/{evaluation_id}/comparison", after, before=before)
    assert (compared["scores"], compared["difference"]) == ({run: [1, 0.5]}, -0.5)
    back = await ask("GET /evaluations/{evaluation_id}/comparison", before, before=after)
    assert back["difference"] == 0.5


async def test_every_released_route_answers_as_it_did(studio, flow_file, model, api):
    model.script = sort
    api.reply_with({"total": 5}, Status(400, "No."), {"paid": True})
    ask = Program((await studio(flow := flow_file(FLOW), workers=True, monitor=True)).api)
    run = await run_decide_and_retry(ask)
    await read_the_figures(ask, run)
    await debug(ask)
    await evaluate(ask, run)
    await edit_the_flow(ask, flow)
    assert ask.uncalled == set()
