"""The connection pool of the SQLite backend. tests/redis/test_backend.py runs the conformance tests on it."""

import signal
import sqlite3
import threading
from contextlib import closing

import pytest

from allbeads_postmaster.storage.sqlite import SqliteMailStore


@pytest.fixture
def default_sigint_handler():
    """A shell starts a background job with SIGINT ignored, and Python then installs no handler."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.usefixtures("default_sigint_handler")
def test_interrupt_while_waiting_for_write_lock_leaves_store_usable(tmp_path):
    with closing(SqliteMailStore(str(tmp_path / "mail.sqlite"))) as store:
        store.write(lambda entries: (None, {"count": "1"}))
        with closing(sqlite3.connect(store.path, isolation_level=None, check_same_thread=False)) as other_writer:
            other_writer.execute("BEGIN IMMEDIATE")

            def interrupt_then_unlock():
                signal.raise_signal(signal.SIGINT)  # the main thread raises it once its BEGIN has succeeded
                other_writer.rollback()

            timer = threading.Timer(0.2, interrupt_then_unlock)
            with pytest.raises(KeyboardInterrupt):
                timer.start()
                store.write(lambda entries: (None, {"count": "2"}))
            timer.join()
        assert store.write(lambda entries: (entries.get("count"), {"count": "3"})) == "1"
