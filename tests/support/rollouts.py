"""What the tests of deploys share."""

import json

from agents_stream.engine.packing import Blob, unpack

KEY = "a-deploy-key-that-is-long-enough"


def deploy(cli, flow, *options, **variables):
    """Returns the version."""
    (change,) = cli.json("deploy", flow, "--json", *options, **variables)
    return change["deployment"]["version"]


def follow(cli, flow, *options, **variables):
    return cli.start("worker", flow, "--follow", *options, **variables).ready()


def versions(cli, flow, *options):
    (status,) = cli.json("versions", flow, "--json", *options)
    return status


def send(kafka, name, events, total, **options):
    """Publishes events, and returns the results by event ID once there are `total`."""
    kafka.produce(f"{name}.input", events, **options)
    return {result["event_id"]: result for result in kafka.wait_for(f"{name}.results", total)}


def all_bytes(kafka, name):
    """Every key, header and value of a flow's topics, with what is compressed in them opened."""
    found = []
    for topic in [topic for topic in kafka.topics() if topic.startswith(name)]:
        for message in kafka.messages(topic, "read_uncommitted"):
            value = unpack(message.value() or b"")
            found += [message.key() or b"", value, repr(message.headers()).encode()]
            if topic.endswith(".versions"):
                found.append(Blob(**json.loads(value)).open())
    return b"\n".join(found)
