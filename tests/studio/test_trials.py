from tests.support.gates import until
from tests.support.servers import answer

AGENT = "agent: {system: Be kind., prompt: Saved., outputs: {topic: string}}"
CASES = "- {name: a, expected: {topic: card}, repeat: 2}"


async def test_a_trial_is_checked_and_rerun_with_its_own_prompt(
    studio_api, flow_file, write, model
):
    client = await studio_api(flow_file(AGENT, max_attempts=1, max_in_flight=1))
    write("cases.yaml", f"cases:\n{CASES}")

    def start(**trial):
        return client.post("/evaluation-jobs", json={"data_set": "cases.yaml", "trial": trial})

    async def stored(started):
        async def ended():
            job = (await client.get(f"/evaluation-jobs/{started.json()['id']}")).json()
            return job["status"] != "running" and job

        return (await client.get(f"/evaluations/{(await until(ended))['evaluation']}")).json()

    assert "Did you mean 'agent'" in (await start(node="agnt", prompt="x")).json()["detail"]
    assert "tried. agent.prompt: " in (await start(node="agent", prompt="{{ ( }}")).json()["detail"]

    model.reply_with(answer("?", finish="odd"), answer({"topic": "card"}))
    trial = await stored(await start(node="agent", prompt="Tried.", system=""))
    rerun = await stored(await client.post(f"/evaluations/{trial['id']}/rerun", json={}))
    assert (trial["counts"]["errors"], rerun["counts"]["scored"]) == (1, 2)
    assert [(each["path"][-1], each["kind"]) for each in rerun["trial"]["changes"]] == [
        ("system", "removed"),
        ("prompt", "changed"),
    ]
    assert [request.prompt[:6] for request in model.calls] == ["Tried."] * 3
    for name in ("a#1", "a#2"):
        case = await client.get(f"/evaluations/{rerun['id']}/case", params={"name": name})
        assert case.json()["traces"][-1]["status"] == "succeeded"
