"""Runs SQL on a connection's database. Arguments are bound, never written into the SQL."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic_core import to_json

from agents_stream.core.errors import Fault, ServerError, SetupError, ToolError
from agents_stream.core.jsonio import Json, as_text, decode
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import clip, describe
from agents_stream.tools.endpoint import Attempt, Phase
from agents_stream.tools.server import Servers

if TYPE_CHECKING:
    from sqlalchemy import Connection

CONNECTIONS = 5
_SQLITE_BUSY = 5


class Database:
    """A SQLAlchemy engine whose statements run in threads. Opening it raises SetupError."""

    def __init__(self, name: str, url: str, folder: Path, servers: Servers | None = None) -> None:
        import sqlalchemy

        try:
            parsed = sqlalchemy.make_url(url)
            file = parsed.database if parsed.get_backend_name() == "sqlite" else None
            if file and not file.startswith((":memory:", "file:")):
                parsed = parsed.set(database=str(folder / file))
            # The threads bound the connections, so the pool need not.
            unbounded = {} if parsed.get_backend_name() == "sqlite" else {"max_overflow": -1}
            self._engine = sqlalchemy.create_engine(
                parsed, pool_pre_ping=True, hide_parameters=True, **unbounded
            )
        except (sqlalchemy.exc.SQLAlchemyError, ImportError, ValueError) as error:
            raise SetupError(
                f"Connection '{name}' can't be opened: {describe(error)}. Check its `database` "
                "URL, and install that database's driver."
            ) from None
        self.server = (servers or Servers()).at(parsed, f"database '{name}'", CONNECTIONS)
        self._threads: ThreadPoolExecutor | None = None

    async def execute(
        self, sql: str, arguments: dict[str, Json], max_rows: int, attempt: Attempt | None = None
    ) -> Json:
        """Runs one statement, and returns its `rows` or `rows_affected`.

        If the statement has not run and never will, the attempt's phase is reset to CONNECTING, so
        that a retry is known to be safe. Raises ServerError and ToolError.
        """
        attempt = attempt or Attempt()
        # A thread can't be cancelled. Whoever takes this first decides whether the statement runs.
        claim = threading.Lock()
        if not self._threads:  # created late, once every tool has set its concurrency limit
            self._threads = ThreadPoolExecutor(int(self.server.cap.limit), "database")
        try:
            return await asyncio.get_running_loop().run_in_executor(
                self._threads, self._execute, sql, arguments, max_rows, claim
            )
        finally:
            if claim.acquire(blocking=False):
                attempt.phase = Phase.CONNECTING

    async def probe(self) -> None:
        """Checks that a connection opens. It uses its own thread, as all others may be busy."""
        await asyncio.to_thread(lambda: self._connect().close())

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(wait=False)
        self._engine.dispose()

    def _connect(self) -> "Connection":
        import sqlalchemy

        try:
            return self._engine.connect()
        except sqlalchemy.exc.SQLAlchemyError as error:
            cause = " ".join(secrets.hide(_cause_of(error)).split()).rstrip(".")
            summary = f"{self.server.name} can't be reached: {cause}"
            raise ServerError(Fault.UNREACHABLE, f"The SQL failed: {cause}", summary) from None

    def _execute(
        self, sql: str, arguments: dict[str, Json], max_rows: int, claim: threading.Lock
    ) -> Json:
        import sqlalchemy

        bound = {k: as_text(v) if isinstance(v, dict | list) else v for k, v in arguments.items()}
        try:
            with self._connect() as connection, connection.begin():
                if not claim.acquire(blocking=False):
                    return None
                result = connection.execute(sqlalchemy.text(sql), bound)
                if not result.returns_rows:
                    return {"rows_affected": result.rowcount}
                rows = [dict(row) for row in result.mappings().fetchmany(max_rows + 1)]
                result.close()
        except (sqlalchemy.exc.SQLAlchemyError, OverflowError) as error:
            failure, name = f"The SQL failed: {_cause_of(error)}", self.server.name
            if getattr(getattr(error, "orig", None), "sqlite_errorcode", 0) & 0xFF == _SQLITE_BUSY:
                claim.release()  # SQLite has changed nothing
                raise ServerError(Fault.UNAVAILABLE, failure, f"{name} is locked") from None
            if getattr(error, "connection_invalidated", False):
                raise ServerError(Fault.BROKE_OFF, failure, f"{name} broke off") from None
            raise ToolError(failure) from None
        found = {"rows": rows[:max_rows], "truncated": len(rows) > max_rows}
        return decode(to_json(found, bytes_mode="base64", inf_nan_mode="null", fallback=str))


def _cause_of(error: Exception) -> str:
    return clip(describe(getattr(error, "orig", None) or error), 1000)
