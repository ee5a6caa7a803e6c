import signal
import socket

import httpx
import psutil

from tests.support.kafka import eventually
from tests.support.rollouts import KEY

FLOW = "nodes: {a: {type: script, code: return 1}}"


def ask(studio, method, path, body=None):
    address, _, token = studio.link.partition("#token=")
    headers = {"authorization": f"Bearer {token}"}
    return httpx.request(
        method, f"{address}api/{path}", json=body, headers=headers, timeout=60, trust_env=False
    )


def service_of(studio):
    return ask(studio, "GET", "status").json()["services"][0]


def once(studio, state):
    return eventually(
        lambda: (s := service_of(studio))["state"] == state and s, 90, lambda: studio.output
    )


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_workers_report_their_errors_come_back_and_end_with_a_killed_studio(
    start_studio, flow_file
):
    flow = flow_file("nodes: {a: {type: mcp, command: [no-such-program], allow: [x]}}")
    studio = start_studio(flow, "--workers", "--no-monitor", AGENTS_STREAM_STUDIO_TOKEN="chosen")
    assert studio.link.endswith("#token=chosen")
    assert "no-such-program" in once(studio, "failed")["error"]

    flow_file(FLOW)
    assert once(studio, "running")["error"] is None
    (first,) = psutil.Process(studio.popen.pid).children()
    assert "AGENTS_STREAM_STUDIO_TOKEN" not in first.environ()
    first.kill()
    once(studio, "failed")
    once(studio, "running")
    assert ask(studio, "POST", "services/monitor/restart").status_code == 404

    (second,) = psutil.Process(studio.popen.pid).children()
    studio.kill()
    eventually(lambda: is_gone(second), 30)


def test_a_cluster_gets_only_the_monitor_which_restarts_and_stops_cleanly(start_studio, flow_file):
    studio = start_studio(flow_file(FLOW))
    assert service_of(studio)["name"] == "monitor"
    children = psutil.Process(studio.popen.pid).children
    (first,) = eventually(children)
    assert ask(studio, "POST", "services/monitor/restart").status_code == 204
    (child,) = eventually(lambda: set(children()) - {first})
    assert is_gone(first)
    assert studio.stop(signal.SIGINT) == 0
    assert is_gone(child) and "Traceback" not in studio.output


def test_a_port_in_use_is_named(offline, flow_file):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = offline("studio", flow_file(FLOW), "--port", port, expect=2).stderr
    assert f"port {port}: Address already in use. Choose another --port" in said


def test_workers_follow_an_edit_to_a_file_that_the_flow_names(
    start_studio, flow_file, write, kafka, name
):
    flow_file("nodes: {a: {type: python, function: 'rates:rate'}}", "child.yaml", flow=f"{name}_c")
    write("rates.py", "def rate(): return 1")
    flow = flow_file("nodes: {a: {type: flow, path: child.yaml}}")
    studio = start_studio(flow, "--workers", "--no-monitor")
    first = once(studio, "running")["flow_version"]

    write("rates.py", "def rate(: return 2")
    eventually(lambda: ask(studio, "GET", "status").json()["version"] is None)
    assert service_of(studio)["flow_version"] == first
    write("rates.py", "def rate(): return 2")
    eventually(lambda: service_of(studio)["flow_version"] != first)
    second = once(studio, "running")["flow_version"]
    kafka.produce(f"{name}.input", [{}])
    (result,) = kafka.wait_for(f"{name}.results", 1)
    assert (result["output"], result["flow_version"]) == (2, second)


def test_on_the_embedded_broker_the_workers_follow_a_deploy(start_studio, flow_file):
    keys = {"AGENTS_STREAM_DEPLOY_KEY": KEY, "AGENTS_STREAM_BOOTSTRAP": ""}
    studio = start_studio(flow := flow_file(FLOW), "--no-monitor", **keys)
    once(studio, "running")
    assert ask(studio, "POST", "rollouts/deploy", {}).status_code == 200
    eventually(lambda: ask(studio, "GET", "rollouts").json()["status"]["workers"], 90)
    flow.write_text(flow.read_text().replace("return 1", "return 2"))
    run = ask(studio, "POST", "runs", {"event": {}}).json()["run_id"]
    assert eventually(lambda: ask(studio, "GET", f"runs/{run}/result").json())["output"] == 1
    assert once(studio, "running")["flow_version"] is None
