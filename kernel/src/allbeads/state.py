"""Versioned state. A format version newer than this build's is refused, and damage is never taken for absence.

Hot commands import this module. See `allbeads.database` for SQLite.
"""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any

from allbeads.errors import AbError
from allbeads.files import private_folder, read_file, replace_file

type Document = dict[str, Any]
"""A decoded JSON object whose fields have not been validated."""


class NewerFormatError(AbError):
    """A later release wrote the state."""


class DamagedStateError(AbError):
    """The state exists, but cannot be decoded."""


def check_format_version(source: str, version: object, supported: int, *, damage_hint: str = "") -> int:
    """Return `version` if this build can read it. `source` is a path, or a phrase such as "The lease on api-1".

    Raises:
        NewerFormatError: `version` is greater than `supported`.
        DamagedStateError: `version` is not a positive integer.
    """
    if type(version) is not int or version < 1:
        raise DamagedStateError(f"{source} is damaged: it has no valid format version.", damage_hint)
    if version > supported:
        message = f"{source} has format version {version}; this build reads up to {supported}."
        raise NewerFormatError(message, "Upgrade AllBeads.")
    return version


class JsonFormat:
    """A durable format: a JSON object whose first key is "version", stored as a file or as one line of a file.

    Args:
        version: The version that this build writes, and the newest that it reads.
        damage_hint: What the user should do about a damaged file.
        migrations: For each older version, a function that converts a document to the next version.
        indent: As for `json.dumps`.
        max_bytes: The size limit for reading a file.
    """

    def __init__(
        self,
        version: int,
        *,
        damage_hint: str = "Restore the file, or move it away.",
        migrations: Mapping[int, Callable[[Document], Document]] = frozendict(),
        indent: int | None = None,
        max_bytes: int = 16 << 20,
    ) -> None:
        self.version = version
        self._damage_hint = damage_hint
        self._migrations = [migrations[older] for older in range(1, version)]
        self._indent = indent
        self._max_bytes = max_bytes

    def read[T](self, path: str, parse: Callable[[Document], T], *, ignore_damage: bool = False) -> T | None:
        """Return the result of `decode` for a file, or None if the file does not exist.

        With `ignore_damage`, a damaged file also gives None. Use it only for state that can be rebuilt.
        """
        try:
            data = read_file(path, self._max_bytes)
        except FileNotFoundError:
            return None
        return self.decode_or_none(path, data, parse) if ignore_damage else self.decode(path, data, parse)

    def write(self, path: str, fields: Mapping[str, object], *, durable: bool = True) -> None:
        """Replace a file atomically. A new file, and any missing parent directory, is private to the user."""
        private_folder(os.path.dirname(path))
        replace_file(path, self.encode(fields).encode(), durable=durable)

    def encode(self, fields: Mapping[str, object]) -> str:
        """Return `fields` as JSON, with the version as the first key."""
        version = {"version": self.version}
        return json.dumps({**version, **fields, **version}, indent=self._indent)

    def decode[T](self, source: str, data: bytes | str, parse: Callable[[Document], T]) -> T:
        """Check the version, migrate the document, and return `parse(document)`. Pass `dict` to get the document.

        Raises:
            NewerFormatError: A later release wrote `data`.
            DamagedStateError: `data` is no versioned object, or `parse` raised ValueError, LookupError or TypeError.
        """
        try:
            document = json.loads(data)
            stored_version = document.get("version") if isinstance(document, dict) else None
            version = check_format_version(source, stored_version, self.version, damage_hint=self._damage_hint)
            for migrate in self._migrations[version - 1 :]:
                document = migrate(document)
            document["version"] = self.version
            return parse(document)
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            message = f"{source} is damaged ({type(error).__name__}: {error})."
            raise DamagedStateError(message, self._damage_hint) from None

    def decode_or_none[T](self, source: str, data: bytes | str, parse: Callable[[Document], T]) -> T | None:
        """Like `decode`, but return None for damaged data, such as a line that a crash truncated."""
        try:
            return self.decode(source, data, parse)
        except DamagedStateError:
            return None
