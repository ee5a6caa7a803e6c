"""What `check` says of open runs, when it is given a broker."""

import asyncio

from agents_stream import load_flow
from agents_stream.runtime.kafka import stranding
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.stranding import OpenRuns, may_strand
from agents_stream.runtime.kafka.worker.worker import serve
from tests.support.servers import call, calls

FLOW = """
nodes:
  look: {type: script, code: "return {n: 1}", next: help}
  help:
    type: agent
    prompt: Help.
    tools: {lead: {type: escalation, outcomes: {pay: continue, deny: end}}}
    next: end
  end: {type: script, code: "return $vars.look?.output ?? 0"}
"""
EDITS = [
    ("look", "find", "would find $vars.find undefined, because the output of 'look' keeps"),
    ("help", "assist", "would fail as flow_changed, because that node was removed or renamed"),
    ("lead", "boss", "would fail as flow_changed, because the tool 'lead'"),
    ("pay", "refund", "would fail as flow_changed if the reviewer chose 'pay'"),
]


async def test_each_harm_is_counted(kafka, flow_file, model, name, offline, monkeypatch):
    model.script = lambda _: calls(call("lead", {"question": "Pay?"}))
    before = load_flow(flow_file(FLOW))
    async with Cluster.open(Connection(kafka.bootstrap)) as cluster:
        async with serve(cluster, before, grace=0):
            await asyncio.to_thread(kafka.produce, f"{name}.input", [{}, {}])
            await asyncio.to_thread(kafka.wait_for, f"{name}.escalations", 2)
        runs = await OpenRuns.read(cluster, name, ())
        monkeypatch.setattr(stranding, "MOST_STEPS", 1)
        some = await OpenRuns.read(cluster, name, ())

    for old, new, harm in EDITS:
        edited = load_flow(flow_file(FLOW.replace(old, new)))
        (warning,) = runs.warnings(edited, before)
        assert f"2 open runs (2 in review) at 'help' {harm}" in warning.message
        assert may_strand(before, edited)
        assert runs.warnings(edited, edited) == []
    (warning,) = some.warnings(load_flow(flow_file(FLOW, flow="other")))
    assert "at least 1 open run (1 in review) would stay on the topics" in warning.message
    assert not may_strand(before, load_flow(flow_file(FLOW.replace("Help.", "Be kind."))))
    assert runs.warnings(load_flow(flow_file(FLOW.replace("end}", "end, wait: end}")))) == []

    file = flow_file(FLOW.replace("help", "assist"))
    assert "2 open runs" in offline("check", file, "--bootstrap", kafka.bootstrap).stderr
    assert offline("check", file, AGENTS_STREAM_BOOTSTRAP=kafka.bootstrap).stderr == ""
