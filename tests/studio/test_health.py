import asyncio

from agents_stream import load_flow
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.worker.worker import serve
from agents_stream.studio.cached_read import CachedRead
from agents_stream.studio.routes import status
from tests.support.servers import Status


async def troubles_of(api, kind):
    async with asyncio.timeout(60):
        while kind not in str(found := (await api.get("/health")).json()["troubles"]):
            await asyncio.sleep(0.1)
    return [(each["kind"], each["nodes"]) for each in found]


async def test_work_with_no_worker_a_called_flows_outage_and_a_silent_broker(
    studio_api, flow_file, name, model, kafka, monkeypatch
):
    model.script = lambda _: Status(401, {"error": {"message": "Incorrect API key"}})
    flow_file("nodes: {ask: {type: agent, prompt: Hello}}", "child.yaml", f"{name}_c")
    api = await studio_api(flow := flow_file("nodes: {call: {type: flow, path: child.yaml}}"))
    assert (await api.get("/health")).json() == {
        "workers": 0,
        "troubles": [],
        "firing": [],
        "deployed": [],
    }
    await api.post("/runs", json={"event": {}})
    assert await troubles_of(api, "unserved") == [("unserved", ["start"])]

    async with (
        Cluster.open(Connection(kafka.bootstrap)) as cluster,
        serve(cluster, load_flow(flow), grace=0),
    ):
        assert await troubles_of(api, "outage") == [("outage", [f"{name}_c.ask"])]

    monkeypatch.setattr(status, "BROKER_SECONDS", 0)
    assert await troubles_of(api, "broker") == [("broker", [])]


async def test_a_slow_read_gives_the_value_before_it(monkeypatch):
    monkeypatch.setattr("agents_stream.studio.cached_read.FRESH_SECONDS", 0)
    values = asyncio.Queue()
    cached = CachedRead(values.get)
    values.put_nowait("first")
    assert await cached.latest() == "first"
    await asyncio.sleep(0.05)
    assert await cached.latest() == "first"
    values.put_nowait("second")
    assert await cached.get() == "second"
