"""Starts a second sync while the first holds the context's lock."""

from concurrent.futures import ThreadPoolExecutor

from allbeads.files import file_lock
from allbeads_mirror.engine import context_sync
from allbeads_mirror.engine.session import SyncOptions
from allbeads_mirror.operations import sync_sources
from tests.helpers import wait_until


def start_concurrent_sync(monkeypatch, user, kind):
    """Return the future of a sync in another thread, once that is blocked on the lock or has finished."""
    attempts = []
    monkeypatch.setattr(
        context_sync, "file_lock", lambda path, timeout, _: file_lock(path, timeout, lambda: attempts.append(path))
    )
    executor = ThreadPoolExecutor()
    future = executor.submit(sync_sources, user.host(), kind, SyncOptions())
    executor.shutdown(wait=False)
    wait_until(lambda: len(attempts) > 1 or future.done())
    return future
