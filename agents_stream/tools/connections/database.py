"""A database that a connection names. Arguments are bound, never written into the SQL."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pydantic_core import to_json

from agents_stream.core.errors import SetupError, ToolError
from agents_stream.core.jsonio import Json, as_text, decode
from agents_stream.core.wording import clip, describe

CONNECTIONS = 5


class Database:
    def __init__(self, name: str, url: str, folder: Path) -> None:
        import sqlalchemy

        try:
            parsed = sqlalchemy.make_url(url)
            file = parsed.database if parsed.get_backend_name() == "sqlite" else None
            if file and not file.startswith((":memory:", "file:")):
                parsed = parsed.set(database=str(folder / file))
            self._engine = sqlalchemy.create_engine(
                parsed, pool_pre_ping=True, hide_parameters=True
            )
        except (sqlalchemy.exc.SQLAlchemyError, ImportError, ValueError) as error:
            raise SetupError(
                f"Connection '{name}' can't be opened: {describe(error)}. Check its `database` "
                "URL, and install that database's driver."
            ) from None
        self._threads = ThreadPoolExecutor(CONNECTIONS, thread_name_prefix=f"database-{name}")

    async def execute(self, sql: str, arguments: dict[str, Json], max_rows: int) -> Json:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._execute, sql, arguments, max_rows)

    def close(self) -> None:
        self._threads.shutdown(wait=False)
        self._engine.dispose()

    def _execute(self, sql: str, arguments: dict[str, Json], max_rows: int) -> Json:
        import sqlalchemy

        bound = {k: as_text(v) if isinstance(v, dict | list) else v for k, v in arguments.items()}
        try:
            with self._engine.begin() as connection:
                result = connection.execute(sqlalchemy.text(sql), bound)
                if not result.returns_rows:
                    return {"rows_affected": result.rowcount}
                rows = [dict(row) for row in result.mappings().fetchmany(max_rows + 1)]
                result.close()
        except (sqlalchemy.exc.SQLAlchemyError, OverflowError) as error:
            cause = describe(getattr(error, "orig", None) or error)
            raise ToolError(f"The SQL failed: {clip(cause, 1000)}") from None
        found = {"rows": rows[:max_rows], "truncated": len(rows) > max_rows}
        return decode(to_json(found, bytes_mode="base64", inf_nan_mode="null", fallback=str))
