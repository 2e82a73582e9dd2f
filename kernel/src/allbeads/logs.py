"""JSON Lines logs for daemons and workers, on the standard `logging` package. Hot commands must not import this."""

import json
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from typing import override

from allbeads.files import file_lock, private_folder
from allbeads.state import JsonFormat

_LOCK_TIMEOUT = 30


def create_file_logger(
    path: str,
    log_format: JsonFormat | None = None,
    *,
    max_bytes: int = 0,
    lock_path: str | None = None,
    durable: bool = False,
    mode: int = 0o600,
) -> logging.Logger:
    """Return a logger that appends one JSON object per record to `path`. Several processes may share the file.

    A message that is a mapping is written as it is. Any other becomes an object with `at`, `event` (the level) and
    `text`. A failed write raises. The logger is not registered globally and keeps no file open, so it needs no cleanup.

    Args:
        log_format: Adds its version to each line.
        max_bytes: The size at which `NAME.jsonl` replaces `NAME.1.jsonl`. With 0 the log is never rotated.
        lock_path: The file or directory to lock for each write. A rotated log defaults to `NAME.lock`.
        durable: Whether each line is synced to disk before the call returns.
        mode: The permissions of a new file.
    """
    private_folder(os.path.dirname(path))
    if max_bytes and lock_path is None:
        lock_path = f"{os.path.splitext(path)[0]}.lock"
    handler = _SharedFileHandler(path, max_bytes, lock_path, durable=durable, permissions=mode)
    handler.setFormatter(_JsonFormatter(log_format.encode if log_format else json.dumps))
    logger = logging.Logger(path, logging.INFO)
    logger.addHandler(handler)
    return logger


def get_backup_path(path: str) -> str:
    """Return the path to which the log at `path` is rotated."""
    stem, extension = os.path.splitext(path)
    return f"{stem}.1{extension}"


class _JsonFormatter(logging.Formatter):
    def __init__(self, encode: Callable[[Mapping[str, object]], str]) -> None:
        super().__init__()
        self._encode = encode

    @override
    def format(self, record: logging.LogRecord) -> str:
        if isinstance(record.msg, Mapping):
            return self._encode(dict(record.msg))
        timestamp = datetime.fromtimestamp(record.created, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return self._encode({"at": timestamp, "event": record.levelname.lower(), "text": super().format(record)})


class _SharedFileHandler(RotatingFileHandler):
    """Opens the file for each record, under a lock, because another process may have rotated it."""

    def __init__(self, path: str, max_bytes: int, lock_path: str | None, *, durable: bool, permissions: int) -> None:
        super().__init__(path, maxBytes=max_bytes, backupCount=1, delay=True)
        self.namer = lambda _: get_backup_path(path)
        self._lock_path = lock_path
        self._durable = durable
        self._permissions = permissions

    @override
    def emit(self, record: logging.LogRecord) -> None:
        with file_lock(self._lock_path, _LOCK_TIMEOUT) if self._lock_path else nullcontext():
            self._open_stream()
            try:
                super().emit(record)
                if self._durable and self.stream:
                    os.fsync(self.stream.fileno())
            finally:
                stream, self.stream = self.stream, None
                if stream:
                    stream.close()

    @override
    def doRollover(self) -> None:
        super().doRollover()
        self._open_stream()

    @override
    def handleError(self, record: logging.LogRecord) -> None:
        raise  # noqa: PLE0704  The base class would print a traceback and report success

    def _open_stream(self) -> None:
        descriptor = os.open(self.baseFilename, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, self._permissions)
        self.stream = open(descriptor, "a", encoding="utf-8")  # noqa: SIM115  `emit` closes it
        size = self.stream.tell()
        # Without a lock, an unterminated line may be another process's write in progress.
        if self._lock_path and size and os.pread(descriptor, 1, size - 1) != b"\n":
            self.stream.write("\n")  # terminate the line that a crash truncated
