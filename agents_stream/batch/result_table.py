"""A batch as a table: each row's input, then its output, then how its run ended."""

from collections.abc import Iterator

from pydantic_core import from_json

from agents_stream.batch.spool import Spool
from agents_stream.core.jsonio import Json, decode
from agents_stream.files.table_writer import header_of

_OWN_COLUMNS = ("status", "error", "run_id")


class ResultTable:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._inputs: dict[str, None] = {}
        self._outputs: dict[str, None] = {}
        for event, output, _ in self._parts():
            self._inputs |= dict.fromkeys(event)
            self._outputs |= dict.fromkeys(output)
        self.header = header_of(self._inputs, self._outputs, _OWN_COLUMNS)

    def rows(self) -> Iterator[list[Json]]:
        for event, output, own in self._parts():
            yield [*map(event.get, self._inputs), *map(output.get, self._outputs), *own]

    def _parts(self) -> Iterator[tuple[dict[str, Json], dict[str, Json], list[Json]]]:
        for number, row, stored in self._spool.in_order():
            try:
                event = dict(decode(row).items())
            except (ValueError, AttributeError):
                event = {}
            if stored:
                result: Json = from_json(stored)
            else:
                status = "waiting" if self._spool.was_sent(number) else "not_started"
                result = {"status": status, "output": None}
            output, error = result["output"], result.get("error")
            if not isinstance(output, dict):
                output = {} if output is None else {"output": output}
            cause = error and f"{error['code']}: {error['message']}"
            yield event, output, [result["status"], cause, result.get("run_id")]
