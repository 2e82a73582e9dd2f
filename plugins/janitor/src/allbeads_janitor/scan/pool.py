"""Distributes batches of files over worker processes."""

import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import batched

from allbeads.errors import AbError, TimedOutError
from allbeads_janitor.scan.analyzer import BatchResult, analyze_batch

_BATCH_SIZE = 100
_BATCH_TIMEOUT = 600
_MAX_WORKERS = 8
_PENDING_BATCHES_PER_WORKER = 4


def analyze_files(directory: str, paths: Iterable[str], file_count: int) -> Generator[BatchResult]:
    """Yield the result of each batch of `paths`, in order. Closing the generator stops the workers."""
    batches = map(list, batched(paths, _BATCH_SIZE, strict=False))
    worker_count = min(os.cpu_count() or 1, _MAX_WORKERS, file_count // _BATCH_SIZE)
    # Workers inherit the interpreter's flags, and with -E they would ignore PYTHONSAFEPATH.
    can_spawn_safely = sys.flags.safe_path or not sys.flags.ignore_environment
    if worker_count < 2 or not can_spawn_safely:
        yield from (analyze_batch(directory, batch) for batch in batches)
        return
    # The "fork" start method can deadlock, because this process may have threads.
    context = multiprocessing.get_context("spawn")
    ignore_interrupts = (signal.SIGINT, signal.SIG_IGN)
    with _enable_safe_path(), ProcessPoolExecutor(worker_count, context, signal.signal, ignore_interrupts) as executor:
        pending: deque[Future[BatchResult]] = deque()
        try:
            for batch in batches:
                pending.append(executor.submit(analyze_batch, directory, batch))
                if len(pending) >= _PENDING_BATCHES_PER_WORKER * worker_count:
                    yield pending[0].result(_BATCH_TIMEOUT)
                    pending.popleft()
            while pending:
                yield pending[0].result(_BATCH_TIMEOUT)
                pending.popleft()
        except TimeoutError:
            message = f"A worker that was scanning {directory} did not respond in {_BATCH_TIMEOUT} s."
            raise TimedOutError(message, "Try again.") from None
        except BrokenProcessPool:
            raise AbError(f"A worker that was scanning {directory} exited unexpectedly.", "Try again.") from None
        finally:
            if pending:
                executor.kill_workers()


@contextmanager
def _enable_safe_path() -> Iterator[None]:
    """Stop new interpreters from importing from the current directory, which may be the untrusted repository.

    multiprocessing starts them with `python -c` and has no parameter for their flags or environment.
    """
    previous = os.environ.get("PYTHONSAFEPATH")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        if previous is None:
            os.environ.pop("PYTHONSAFEPATH", None)
        else:
            os.environ["PYTHONSAFEPATH"] = previous
