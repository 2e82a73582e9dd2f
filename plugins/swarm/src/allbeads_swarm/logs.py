"""The log of patrols and workers. It keeps the errors of processes that have no terminal."""

import logging
import os
import traceback
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.logs import create_file_logger
from allbeads.state import JsonFormat

_LOG_FORMAT = JsonFormat(1)
_MAX_LOG_BYTES = 4 << 20


class SwarmLog:
    """Appends to `swarm/log.jsonl`. Every entry includes `labels`, which identify its patrol or worker."""

    def __init__(self, host: Host, **labels: object) -> None:
        self._path = os.path.join(host.paths.state, "swarm", "log.jsonl")
        self._labels = {"pid": os.getpid(), **labels}

    def log_event(self, event: Mapping[str, object], level: int = logging.INFO) -> None:
        """Write one entry. A failed write is ignored, so that a full disk does not interrupt supervision."""
        timestamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        with suppress(OSError, AbError):
            logger = create_file_logger(self._path, _LOG_FORMAT, max_bytes=_MAX_LOG_BYTES)
            logger.log(level, {"at": timestamp, **self._labels, **event})

    def log_error(self, error: BaseException) -> None:
        """Write an `error` entry. Any exception other than `AbError` is unexpected, and gets its traceback."""
        text = error.message if isinstance(error, AbError) else "".join(traceback.format_exception(error))
        self.log_event({"event": "error", "text": text}, logging.ERROR)
