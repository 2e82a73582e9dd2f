"""Runs operations under trio. Writes that arrive during one commit share the next, and no caller blocks another."""

import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import trio

from allbeads.host import Host
from allbeads_postmaster.storage.pool import MailStorePool
from allbeads_postmaster.storage.steps import CancellationStep, OperationSteps, TransactionStep, WaitStep
from allbeads_postmaster.storage.transactions import KeyValueTransaction

_MAX_BATCH_SIZE = 256
_MAX_READER_THREADS = 4


class _PendingWrite:
    """A queued callback, and its outcome once `done` is set."""

    __slots__ = ("callback", "done", "error", "result")

    def __init__(self, callback: Callable[[KeyValueTransaction], object]) -> None:
        self.callback = callback
        self.done = trio.Event()
        self.result: object = None
        self.error: Exception | None = None


class AsyncOperationRunner:
    """The asynchronous counterpart of `MailStorePool.run`. Create one with `open_operation_runner`."""

    def __init__(self, stores: MailStorePool, nursery: trio.Nursery) -> None:
        self._stores = stores
        self._nursery = nursery
        self._write_queues: dict[str, list[_PendingWrite]] = {}
        self._reader_limiter = trio.CapacityLimiter(_MAX_READER_THREADS)
        self._waiters: defaultdict[str, dict[trio.Event, int]] = defaultdict(dict)
        """For each context, the revision that each waiter has seen."""
        self._polled_contexts: set[str] = set()

    async def run[Result](self, steps: OperationSteps[Result]) -> Result:
        """Run an operation. Cancellation never interrupts a transaction, and drops one that has not started."""
        step_result = None
        on_cancel = None
        try:
            while True:
                step = steps.send(step_result)
                step_result = None
                if isinstance(step, WaitStep):
                    await self._wait_for_change(step)
                elif isinstance(step, CancellationStep):
                    on_cancel = step
                elif step.writes:
                    step_result = await self._run_write(step)
                else:
                    step_result = await trio.to_thread.run_sync(
                        self._stores.read, step.context, step.callback, limiter=self._reader_limiter
                    )
        except StopIteration as stop:
            result: Result = stop.value
            return result
        except trio.Cancelled:
            if on_cancel:
                self._enqueue_write(on_cancel.context, _PendingWrite(on_cancel.callback))
            raise

    async def _run_write(self, step: TransactionStep) -> object:
        write = _PendingWrite(step.callback)
        queue = self._enqueue_write(step.context, write)
        try:
            await write.done.wait()
        except trio.Cancelled:
            if write in queue:
                queue.remove(write)
            raise
        if write.error:
            raise write.error
        return write.result

    def _enqueue_write(self, context: str, write: _PendingWrite) -> list[_PendingWrite]:
        """Append to the context's queue, and return the queue."""
        if context not in self._write_queues:
            self._write_queues[context] = []
            self._nursery.start_soon(self._drain_queue, context)
        self._write_queues[context].append(write)
        return self._write_queues[context]

    async def _drain_queue(self, context: str) -> None:
        queue = self._write_queues[context]
        while queue:
            batch = queue[:_MAX_BATCH_SIZE]
            del queue[:_MAX_BATCH_SIZE]
            callbacks = [write.callback for write in batch]
            try:
                outcomes = await trio.to_thread.run_sync(self._stores.write_batch, context, callbacks)
            except Exception as error:
                outcomes = [(None, error)] * len(batch)
            for write, outcome in zip(batch, outcomes, strict=True):
                write.result, write.error = outcome
                write.done.set()
        del self._write_queues[context]

    async def _wait_for_change(self, step: WaitStep) -> None:
        changed = trio.Event()
        for context, revision in step.revisions.items():
            self._waiters[context][changed] = revision
            if context not in self._polled_contexts:
                self._polled_contexts.add(context)
                self._nursery.start_soon(self._poll_revision, context)
        try:
            with trio.move_on_after(step.timeout):
                await changed.wait()
        finally:
            for context in step.revisions:
                del self._waiters[context][changed]

    async def _poll_revision(self, context: str) -> None:
        """Poll once for all of a context's waiters, until none is left."""
        idle_since = trio.current_time()
        while waiters := self._waiters[context]:
            try:
                revision: float = await trio.to_thread.run_sync(self._stores.read_revision, context)
            except Exception:
                revision = math.inf  # wake every waiter, whose own transaction then reports the error
            for changed, seen_revision in waiters.items():
                if revision > seen_revision:
                    changed.set()
                    idle_since = trio.current_time()
            await trio.sleep(self._stores.get_poll_interval(context, trio.current_time() - idle_since))
        self._polled_contexts.remove(context)


@asynccontextmanager
async def open_operation_runner(host: Host) -> AsyncIterator[AsyncOperationRunner]:
    """Yield a runner. On exit, cancel its background tasks and close its stores."""
    with MailStorePool(host) as stores:
        async with trio.open_nursery() as nursery:
            yield AsyncOperationRunner(stores, nursery)
            nursery.cancel_scope.cancel()
