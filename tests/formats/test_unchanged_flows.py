"""A flow that uses none of the keys that came after the last release sees nothing of them."""

from pathlib import Path

import pytest

from agents_stream import load_flow
from tests.support.kafka import eventually
from tests.support.processes import COMMAND
from tests.support.releases import release_command

CHILD = "nodes: {echo: {type: script, code: return 1}}"
FLOW = """
input: {topic: NAME-up, id: n, dedupe: 1h, fields: {n: integer}}
nodes:
  read: {type: agent, prompt: "{{ $vars.start.output.n }}", next: [nap, call, ask, look]}
  look: {type: http, url: "${API}", next: join}
  nap: {type: delay, for: 0.1s, next: join}
  call: {type: flow, path: NAME_child.yaml, next: join}
  ask: {type: escalation, args: {question: "Pay?"}, next: join}
  join: {type: merge, next: file}
  file: {type: script, code: "if ($vars.start.output.n == 2) throw new Error('no'); return 1"}
"""
# Since the release, every flow has these fields. Its checkpoints and `meta` have changed too.
ADDED = {"continued_under", "kept", "labels"}
# A tool call's span also says what was sent, and whether it only reads.
ADDED |= {"request", "method", "url", "headers", "read_only"}


@pytest.mark.parametrize(("folder", "version"), [("v1", "a441d875b880"), ("v2", "85cbbd2277c9")])
def test_its_version_is_what_it_was_before_there_were_conversations(folder, version):
    variables = dict.fromkeys(("API", "MODEL_URL"), "http://127.0.0.1:1")
    assert load_flow(Path(__file__).with_name(folder) / "flow.yaml", variables).version == version


def fields_of(value, path):
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from fields_of(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from fields_of(item, path)


def test_it_has_the_releases_topics_and_fields(cli, kafka, flow_file, name, tmp_path):
    def run(flow, command):
        """Its topics and their records' fields, after a success, two failures and an open wait."""
        flow_file(CHILD, f"{flow}_child.yaml", f"{flow}_child")
        file = flow_file(FLOW.replace("NAME", flow), f"{flow}.yaml", flow)
        worker = cli.start("worker", file, command=command).ready()
        kafka.produce(f"{flow}-up", [{"n": n} for n in (1, 2, 3, "invalid")], key="key")
        asked = [each for each in kafka.wait_for(f"{flow}.escalations", 3) if each["event_id"] < 3]
        # What the merge stores depends on which branch comes last.
        eventually(lambda: len(kafka.records(f"{flow}.node.join")) == 9)
        kafka.produce(f"{flow}.decisions", [{"id": e["id"], "outcome": "approve"} for e in asked])
        kafka.wait_for(f"{flow}.results", 3)
        assert worker.stop() == 0
        topics = {topic.removeprefix(flow) for topic in kafka.topics() if topic.startswith(flow)}
        return topics, {
            field
            for topic in topics
            if not topic.endswith(".meta")
            for record in kafka.records(flow + topic)
            if record.get("kind") != "checkpoint"
            for field in fields_of(record, f"{topic}:")
        }

    old_topics, old_fields = run(f"{name}a", release_command(tmp_path))
    new_topics, new_fields = run(f"{name}b", COMMAND)
    assert new_topics == old_topics
    assert {".results:.output", ".dead:.restart.token.vars", ".state.ask:.token.vars"} <= old_fields
    assert old_fields <= new_fields
    assert {field.rpartition(".")[2] for field in new_fields - old_fields} == ADDED
