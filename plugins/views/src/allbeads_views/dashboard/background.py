"""Helpers for running work outside the UI thread."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

lazy from textual.dom import DOMNode

from allbeads.errors import convert_to_ab_error


def start_thread[Result](function: Callable[[], Result], *, must_finish: bool = False) -> Future[Result]:
    """Call `function` in a new thread. Any exception becomes an `AbError` in the returned future.

    The process waits for the thread at exit only if `must_finish` is true. A thread pool would always wait.
    """
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(convert_to_ab_error(error))

    threading.Thread(target=run_function, daemon=not must_finish).start()
    return future


async def run_in_thread[Result](function: Callable[[], Result], *, must_finish: bool = False) -> Result:
    """Await `start_thread`."""
    return await asyncio.wrap_future(start_thread(function, must_finish=must_finish))


class CoalescingWorker:
    """Runs `function` in a Textual worker of `node`. Requests that arrive during a run cause one more run."""

    def __init__(self, node: DOMNode, function: Callable[[], Awaitable[None]]) -> None:
        self._node = node
        self._function = function
        self._is_pending = False
        self._is_running = False

    def request_run(self) -> None:
        """Start a run, or schedule one to follow the current run."""
        self._is_pending = True
        if not self._is_running:
            self._is_running = True
            self._node.run_worker(self._run_while_pending())

    async def _run_while_pending(self) -> None:
        try:
            while self._is_pending:
                self._is_pending = False
                await self._function()
        finally:
            self._is_running = False
