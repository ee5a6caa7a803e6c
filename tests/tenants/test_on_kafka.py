"""A burst on real Kafka: longer than a task reads ahead, on one partition, and through a kill."""

from agents_stream.runtime.kafka.worker.backlog import READ_AHEAD
from tests.support.kafka import eventually
from tests.support.servers import after, answer
from tests.support.tenants import INPUT, REPLY, events, hold, served

BURST = READ_AHEAD + 200


def test_an_event_gets_past_a_burst_which_survives_a_kill(cli, kafka, flow_file, model, name):
    flow, gate = flow_file(INPUT + REPLY, max_in_flight=32), hold(model)
    worker = cli.start("worker", flow)
    kafka.create(f"{name}.input")
    kafka.produce(f"{name}.input", events("busy", BURST) + events("quiet", 1))

    def has_read_all():
        ledger = cli.status(flow)
        return ledger["nodes"]["reply"].get("queued") == BURST - 40 and ledger

    kafka.wait_for(f"{name}.traces", BURST + 1)
    ledger = eventually(has_read_all)
    assert (ledger["running"], ledger["nodes"]["reply"]["lag"]) == (BURST + 1, BURST + 1)
    assert model.in_flight == 32  # a lone tenant has the whole model
    model.script = lambda request: after(0.2, answer("fine"))
    gate.set()
    kafka.wait_for(f"{name}.results", 100)
    worker.kill()
    assert served(model).index("quiet") < 2 * 32

    model.script = lambda request: answer("fine")
    worker = cli.start("worker", flow)
    kafka.wait_for(f"{name}.results", BURST + 1)
    assert worker.stop() == 0
    results = kafka.records(f"{name}.results")
    assert len(results) == len({each["event_id"] for each in results}) == BURST + 1
    figures = [
        (t["tenant"], t["received"], t["succeeded"], t["queued_steps"], t["usage"]["model_calls"])
        for t in cli.json("status", flow, "--by-tenant", "--json")
    ]
    assert figures == [("busy", BURST, BURST, 0, BURST), ("quiet", 1, 1, 0, 1)]
    state = {m.key(): m.value() for m in kafka.messages(f"{name}.state.reply")}
    assert not any(value for key, value in state.items() if b"/queued/" in key)
    assert b"busy" not in state[b"0/checkpoint"]
