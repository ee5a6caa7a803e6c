"""Starts records a few at a time, so that a busy worker's event loop keeps turning.

A commit takes dozens of turns of the loop. With thousands of records started at once, each turn
takes a second, commits miss their deadline, and the same work is begun again and again.
"""

import asyncio
from collections.abc import Callable

RECORDS_A_TURN = 16


class Turnstile:
    """One for the worker. Its tasks take turns, so none starves another."""

    def __init__(self) -> None:
        self._waiting: dict[Callable[[int], None], None] = {}  # a set that keeps its order

    def queue(self, start: Callable[[int], None]) -> None:
        """`start` will be called with the number of records that it may start."""
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._turn)
        self._waiting[start] = None

    def _turn(self) -> None:
        del self._waiting[start := next(iter(self._waiting))]
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._turn)
        start(RECORDS_A_TURN)
