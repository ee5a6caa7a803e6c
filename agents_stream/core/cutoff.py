"""A timeout for the blocks that every model call and tool call passes through."""

import asyncio
from types import TracebackType


class Cutoff:
    """Like `asyncio.timeout`, for half the CPU, and used with a plain `with`."""

    __slots__ = ("_cancels", "_has_expired", "_seconds", "_task", "_timer")

    def __init__(self, seconds: float | None = None) -> None:
        self._seconds = seconds
        self._task: asyncio.Task[object] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._has_expired = False

    def expire(self) -> None:
        """Make the block raise TimeoutError, if it is under way. Not for the block's own use."""
        if self._task and not self._has_expired:
            self._has_expired = True
            self._task.cancel()

    def __enter__(self) -> None:
        task = self._task = asyncio.current_task()
        assert task
        self._cancels = task.cancelling()
        if self._seconds is not None:
            self._timer = task.get_loop().call_later(self._seconds, self.expire)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        task, self._task = self._task, None
        assert task
        if self._timer:
            self._timer.cancel()
        # A cancellation from elsewhere goes on as it is.
        if (
            self._has_expired
            and task.uncancel() <= self._cancels
            and kind is asyncio.CancelledError
        ):
            raise TimeoutError from error
