"""The requests of Kafka's protocol that aiokafka lacks. All use the flexible encoding."""

from io import BytesIO
from typing import Any

from aiokafka.errors import IncompatibleBrokerVersion
from aiokafka.protocol.api import RequestHeader_v2, ResponseHeader_v0, ResponseHeader_v1
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int8,
    Int16,
    Int32,
    Int64,
    Schema,
)

_TEXT = CompactString("utf-8")


def _struct(**fields: Any) -> Schema:
    return Schema(*fields.items(), tagged_fields=())


def _array(**fields: Any) -> CompactArray:
    return CompactArray(_struct(**fields))


_TOPICS = _array(name=_TEXT, partitions=CompactArray(Int32))


class Request:
    """The interface that aiokafka's connection expects of a request. Responses are tuples."""

    API_KEY: int
    API_VERSION = 0
    SCHEMA: Schema
    RESPONSE_TYPE: Schema
    RESPONSE_HEADER = ResponseHeader_v1

    def __init__(self, *fields: Any) -> None:
        self._fields = fields

    def prepare(self, versions: dict[int, tuple[int, int]]) -> "Request":
        if self.API_KEY not in versions:
            raise IncompatibleBrokerVersion(f"The broker lacks {type(self).__name__}")
        return self

    def build_request_header(self, correlation_id: int, client_id: str) -> RequestHeader_v2:
        return RequestHeader_v2(self, correlation_id, client_id)

    def parse_response_header(self, response: BytesIO) -> Any:
        return self.RESPONSE_HEADER.decode(response)

    def encode(self) -> Any:
        return self.SCHEMA.encode(self._fields)


class ApiVersions(Request):
    """From version 3 on, the response lists the broker's features."""

    API_KEY, API_VERSION = 18, 3
    SCHEMA = _struct(software=_TEXT, software_version=_TEXT)
    RESPONSE_TYPE = Schema(
        ("error", Int16),
        ("apis", _array(key=Int16, oldest=Int16, newest=Int16)),
        ("throttle_ms", Int32),
        tagged_fields=[(0, "features", _array(name=_TEXT, oldest=Int16, newest=Int16))],
    )
    RESPONSE_HEADER = ResponseHeader_v0


class WriteTxnMarkers(Request):
    API_KEY, API_VERSION = 27, 1
    SCHEMA = _struct(
        markers=_array(
            producer_id=Int64, epoch=Int16, commit=Boolean, topics=_TOPICS, coordinator_epoch=Int32
        )
    )
    RESPONSE_TYPE = _struct(
        markers=_array(
            producer_id=Int64,
            topics=_array(name=_TEXT, partitions=_array(index=Int32, error=Int16)),
        )
    )


class IncrementalAlterConfigs(Request):
    """Unlike AlterConfigs, it leaves the settings that it doesn't name as they are."""

    API_KEY, API_VERSION = 44, 1
    TOPIC, SET = 2, 0
    SCHEMA = _struct(
        resources=_array(
            type=Int8, name=_TEXT, configs=_array(name=_TEXT, operation=Int8, value=_TEXT)
        ),
        validate_only=Boolean,
    )
    RESPONSE_TYPE = _struct(
        throttle_ms=Int32, responses=_array(error=Int16, message=_TEXT, type=Int8, name=_TEXT)
    )


class DescribeProducers(Request):
    API_KEY = 61
    SCHEMA = _struct(topics=_TOPICS)
    RESPONSE_TYPE = _struct(
        throttle_ms=Int32,
        topics=_array(
            name=_TEXT,
            partitions=_array(
                index=Int32,
                error=Int16,
                message=_TEXT,
                producers=_array(
                    producer_id=Int64,
                    epoch=Int32,
                    last_sequence=Int32,
                    last_timestamp=Int64,
                    coordinator_epoch=Int32,
                    open_from=Int64,
                ),
            ),
        ),
    )


class DescribeTransactions(Request):
    API_KEY = 65
    SCHEMA = _struct(transactional_ids=CompactArray(_TEXT))
    RESPONSE_TYPE = _struct(
        throttle_ms=Int32,
        transactions=_array(
            error=Int16,
            transactional_id=_TEXT,
            state=_TEXT,
            timeout_ms=Int32,
            began_at=Int64,
            producer_id=Int64,
            epoch=Int16,
            topics=_TOPICS,
        ),
    )


class ListTransactions(Request):
    API_KEY = 66
    SCHEMA = _struct(states=CompactArray(_TEXT), producer_ids=CompactArray(Int64))
    RESPONSE_TYPE = _struct(
        throttle_ms=Int32,
        error=Int16,
        unknown_states=CompactArray(_TEXT),
        transactions=_array(transactional_id=_TEXT, producer_id=Int64, state=_TEXT),
    )
