"""Incrementally reads the JSON Lines files in an agent's HOME. The agent can write there, so they are untrusted."""

import glob
import json
import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from allbeads.model import JsonValue

_MAX_READ_BYTES = 16 << 20
_MAX_FILE_BYTES = 2 << 30


class SessionLogReader:
    """Follows the regular files that match the glob `pattern`, which is relative to `home`."""

    def __init__(self, home: str, pattern: str) -> None:
        self._pattern = os.path.join(glob.escape(home), pattern)
        self._offsets: dict[str, int] = {}

    def skip_to_end(self) -> None:
        """Ignore everything that has been written so far."""
        self._offsets.update(self._iter_file_sizes())

    def read_new_records(self, *substrings: bytes) -> Iterator[JsonValue]:
        """Yield each new line that contains one of `substrings`, decoded. Invalid JSON is skipped."""
        for path, size in self._iter_file_sizes():
            while lines := self._read_lines(path, size):
                for line in lines:
                    if any(substring in line for substring in substrings):
                        try:
                            yield json.loads(line)
                        except ValueError, RecursionError:
                            continue

    def _iter_file_sizes(self) -> Iterator[tuple[str, int]]:
        for path in glob.glob(self._pattern):
            with suppress(OSError):
                file_stat = os.lstat(path)
                if stat.S_ISREG(file_stat.st_mode):
                    yield path, file_stat.st_size

    def _read_lines(self, path: str, size: int) -> list[bytes]:
        """Return the next batch of complete lines, and advance the file's offset past them."""
        offset = self._offsets.get(path, 0)
        if not offset < size < _MAX_FILE_BYTES:
            return []
        try:
            with open(os.open(path, os.O_NONBLOCK | os.O_NOFOLLOW), "rb", buffering=0) as file:
                data = os.pread(file.fileno(), min(size - offset, _MAX_READ_BYTES), offset)
        except OSError:
            return []
        *lines, partial_line = data.split(b"\n")
        if len(partial_line) == _MAX_READ_BYTES:
            # Skip an oversized line. The result is non-empty so that the caller continues.
            self._offsets[path] = offset + len(data)
            return [b""]
        self._offsets[path] = offset + len(data) - len(partial_line)
        return lines
