"""Lets Faust's Kafka driver load beside the aiokafka that the runtime needs."""

from aiokafka import util


def mend_for_faust() -> None:
    """Faust 0.15.3 imports a function that aiokafka 0.15 has removed."""
    if not hasattr(util, "parse_kafka_version"):
        util.parse_kafka_version = lambda version: tuple(map(int, version.split(".")))
