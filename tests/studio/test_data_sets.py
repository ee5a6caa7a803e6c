import pytest

from tests.support.gates import until

FLOW = "nodes: {a: {type: script, code: 'return {n: $vars.start.output.n * 2}'}}"
CASES = """\
# Kept.
evaluators:
  same: {type: exact_match, target_output_key: n}
cases:
  - {name: one, input: {n: 1, password: hunter22}, expected: {n: 2}}
  - {name: two, input: {n: 2}, expected: {n: 5}}
"""


async def evaluated(client, name):
    job = (await client.post("/evaluation-jobs", json={"data_set": name})).json()

    async def ended():
        now = (await client.get(f"/evaluation-jobs/{job['id']}")).json()
        return now["status"] != "running" and now

    return (await client.get(f"/evaluations/{(await until(ended))['evaluation']}")).json()


async def test_a_data_set_is_edited_evaluated_and_compared(studio_api, flow_file, write):
    client, file = await studio_api(flow_file(FLOW)), write("cases.yaml", CASES)
    before = await evaluated(client, "cases.yaml")
    shown = (await client.get("/data-sets/cases.yaml")).json()
    assert shown["content"]["cases"][0]["input"]["password"] == "hunter22"
    shown["content"]["cases"][1]["expected"]["n"] = 4
    await client.put("/data-sets/cases.yaml", json={k: shown[k] for k in ("revision", "content")})
    assert file.read_text() == CASES.replace("n: 5", "n: 4")
    after = await evaluated(client, "cases.yaml")
    assert (before["score"], after["score"]) == (0.5, 1)
    compared = await client.get(f"/evaluations/{after['id']}/comparison?before={before['id']}")
    assert compared.json()["scores"] == {"one": [1, 1], "two": [0, 1]}


async def test_only_data_sets_are_listed(studio_api, flow_file, write, tmp_path):
    (tmp_path / "sets").mkdir()
    write("sets/table.csv", "n,expected.n\n1,2\n")
    write("lines.jsonl", [{"input": {"n": 1}, "expected": 2}])
    write("events.csv", "n\n1\n")
    write("other.yaml", "nodes:\n  a:\n    cases: []\n")
    client = await studio_api(flow_file(FLOW))
    assert (await client.post("/data-sets", json={"name": "new.yaml"})).status_code == 201
    assert (await client.post("/data-sets", json={"name": "new.yaml"})).status_code == 409
    assert (await client.get("/data-sets")).json() == ["lines.jsonl", "new.yaml", "sets/table.csv"]
    assert (await client.get("/data-sets/sets/table.csv")).json()["case_count"] == 1


@pytest.mark.parametrize(
    "given", ["../out.yaml", "link.yaml", "flow.yaml", "keys.yaml", ".x.yaml", "{top}/out.yaml"]
)
async def test_no_other_file_is_reached(studio_api, flow_file, write, tmp_path, given):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/link.yaml").symlink_to(write("out.yaml", CASES))
    write("in/keys.yaml", "key: value\n")
    client = await studio_api(flow_file(FLOW, file="in/flow.yaml"))
    name = given.format(top=tmp_path)
    answers = [
        await client.get(f"/data-sets/{name.replace('/', '%2F')}"),
        await client.post("/data-sets", json={"name": name}),
        await client.post("/evaluation-jobs", json={"data_set": name}),
    ]
    for answer in answers:
        assert answer.status_code in (400, 404) and "no data set" in answer.json()["detail"]


async def test_sequences_are_listed_evaluated_and_debugged(studio_api, flow_file, write):
    counter = """
    conversation: {key: k, state: {n: 0}}
    nodes: {a: {type: script, code: "return 1", remember: {n: "{{ $conversation.state.n + 1 }}"}}}
    """
    client, events = await studio_api(flow_file(counter)), [{"input": {}}] * 2
    write("cases.yaml", "- events: [{input: {}}, {input: {}}]\n  expected_state: {n: 2}\n")
    assert (await client.get("/data-sets")).json() == ["cases.yaml"]
    (case,) = (await evaluated(client, "cases.yaml"))["cases"]
    assert (case["score"], case["state"], len(case["events"])) == (1, {"n": 2}, 2)

    start = {"events": events, "breakpoints": ["a"]}
    session = (await client.post("/debug-sessions", json=start)).json()["id"]
    for n in (0, 1):
        stop = (await client.post(f"/debug-sessions/{session}/continue")).json()["stop"]
        assert stop["conversation"] == {"key": "k", "state": {"n": n}}
    refused = await client.post("/debug-sessions", json={"events": [{"text": "a"}]})
    assert refused.status_code == 400 and "unknown key 'text'" in refused.json()["detail"]
