import asyncio
import os

import httpx

from tests.support.gates import until, when
from tests.support.kafka import eventually
from tests.support.servers import answer

AGENT = "agent: {system: Be kind., prompt: Saved., outputs: {topic: string}}"
CASES = "- {name: a, expected: {topic: card}, repeat: 2}"


async def stored_by(client, started):
    assert started.status_code == 202, started.text

    async def ended():
        job = (await client.get(f"/evaluation-jobs/{started.json()['id']}")).json()
        return job["status"] != "running" and job

    return (await client.get(f"/evaluations/{(await until(ended))['evaluation']}")).json()


async def test_a_trial_is_checked_and_rerun_with_its_own_prompt(
    studio_api, flow_file, write, model
):
    client = await studio_api(flow_file(AGENT, max_attempts=1, max_in_flight=1))
    write("cases.yaml", f"cases:\n{CASES}")

    def start(**trial):
        return client.post("/evaluation-jobs", json={"data_set": "cases.yaml", "trial": trial})

    assert "Did you mean 'agent'" in (await start(node="agnt", prompt="x")).json()["detail"]
    assert "tried. agent.prompt: " in (await start(node="agent", prompt="{{ ( }}")).json()["detail"]

    model.reply_with(answer("?", finish="odd"), answer({"topic": "card"}))
    trial = await stored_by(client, await start(node="agent", prompt="Tried.", system=""))
    rerun = await stored_by(client, await client.post(f"/evaluations/{trial['id']}/rerun", json={}))
    assert (trial["counts"]["errors"], rerun["counts"]["scored"]) == (1, 2)
    assert [(each["path"][-1], each["kind"]) for each in rerun["trial"]["changes"]] == [
        ("system", "removed"),
        ("prompt", "changed"),
    ]
    assert [request.prompt[:6] for request in model.calls] == ["Tried."] * 3
    for name in ("a#1", "a#2"):
        case = await client.get(f"/evaluations/{rerun['id']}/case", params={"name": name})
        assert case.json()["traces"][-1]["status"] == "succeeded"


def test_ending_the_studio_stores_the_cases_that_have_finished(
    start_studio, cli, flow_file, write, model
):
    flow, ended = flow_file(AGENT.replace("Saved.", "'{{ $vars.start.output.text }}'")), []
    cases = [{"input": {"text": text}, "expected": {"topic": "card"}} for text in ("quick", "slow")]
    write("cases.jsonl", cases)
    model.script = lambda r: when(
        lambda: ended or "slow" not in r.prompt, answer({"topic": "card"})
    )
    studio = start_studio(flow, "--no-monitor", AGENTS_STREAM_STUDIO_TOKEN="the-owners-token")
    options = {"headers": {"authorization": "Bearer the-owners-token"}, "trust_env": False}
    jobs = f"{studio.link.partition('#')[0]}api/evaluation-jobs"
    httpx.post(jobs, json={"data_set": "cases.jsonl"}, timeout=60, **options).raise_for_status()
    eventually(lambda: httpx.get(jobs, timeout=60, **options).json()[0]["done"] == 1)

    studio.stop()
    ended.append(True)
    (stored,) = cli.json("evals", "list", flow, "--json")
    assert stored["counts"] == {"scored": 1, "errors": 0, "stopped": 1}


async def test_the_errors_of_an_eval_that_ran_in_another_folder_are_rerun(
    studio_api, cli, flow_file, write, model
):
    flow = flow_file(AGENT, max_attempts=1, max_in_flight=1)
    write("cases.yaml", f"cases:\n{CASES}")
    model.reply_with(answer("?", finish="odd"), answer({"topic": "card"}))
    home = {"AGENTS_STREAM_HOME": os.environ["AGENTS_STREAM_HOME"]}
    await asyncio.to_thread(cli, "eval", flow, "--set", "cases.yaml", expect=1, **home)

    client = await studio_api(flow)
    (earlier,) = (await client.get("/evaluations")).json()
    started = await client.post(f"/evaluations/{earlier['id']}/rerun", json={})
    assert (await stored_by(client, started))["counts"] == {"scored": 2, "errors": 0, "stopped": 0}

    (inner := flow.parent / "inner").mkdir()
    moved = await studio_api(flow.rename(inner / flow.name))
    refused = await moved.post(f"/evaluations/{earlier['id']}/rerun", json={})
    assert f"with `--rerun {earlier['id']}`" in refused.json()["detail"]
