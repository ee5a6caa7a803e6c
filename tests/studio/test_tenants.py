from agents_stream import Client, load_flow
from agents_stream.runtime.kafka.runtime import open_kafka
from agents_stream.runtime.kafka.worker.worker import serve
from tests.support.tenants import INPUT, REPLY


async def test_usage_is_served_by_tenant(studio_api, kafka, flow_file):
    flow = load_flow(path := flow_file(INPUT + REPLY))
    async with (
        open_kafka(kafka.bootstrap) as runtime,
        serve(runtime.cluster, flow),
        Client(flow, runtime.cluster) as client,
    ):
        await client.run({"account": "a"}, timeout=60)
    (found,) = (await (await studio_api(path)).get("/tenants")).json()
    assert (found["tenant"], found["succeeded"], found["usage"]["input_tokens"]) == ("a", 1, 10)
