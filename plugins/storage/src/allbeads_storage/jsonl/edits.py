"""Line-level edits of a JSONL file that other programs may change concurrently."""

import codecs
import io
import json
import os
from collections.abc import Mapping
from contextlib import suppress

from allbeads.errors import StoreError
from allbeads.files import get_stat_signature, read_file, replace_file
from allbeads_storage.jsonl.reader import MAX_STORE_BYTES, JsonlFile

_MAX_SAVE_ATTEMPTS = 20


class _FileChangedError(Exception):
    """The file changed between reading it and renaming its replacement."""


class LineEditBuffer:
    """Pending edits of `file`. Every line that is not edited is preserved byte for byte."""

    def __init__(self, file: JsonlFile) -> None:
        self.file = file
        self._replacements: dict[int, Mapping[str, object] | None] = {}
        self._additions: dict[str, Mapping[str, object]] = {}

    def set_line(self, name: str, line_index: int | None, record: Mapping[str, object] | None) -> None:
        """Replace a line with `record`, or remove it if that is None.

        If `line_index` is None, the line is a new one, which `name` identifies for later calls.
        """
        if line_index is not None:
            self._replacements[line_index] = record
        elif record is None:
            self._additions.pop(name, None)
        else:
            self._additions[name] = record

    def save(self) -> None:
        """Apply the edits to the file's current contents, atomically. The caller must hold the store's lock."""
        if not (self._replacements or self._additions):
            return
        path = self.file.path
        require_writable(path)
        _delete_temporary_files(path)
        for _ in range(_MAX_SAVE_ATTEMPTS):
            with suppress(_FileChangedError):
                self._replace_file(path)
                return
        raise build_conflict_error(path)

    def _replace_file(self, path: str) -> None:
        """Replace the file, allowing for editors, git and `echo >>`, which do not take the advisory lock."""
        signature = get_stat_signature([path])
        exists = bool(signature[0])

        def require_unchanged() -> None:
            if get_stat_signature([path]) != signature:
                raise _FileChangedError

        with open(path if exists else os.devnull, "rb") as old_file:
            data = read_file(path, MAX_STORE_BYTES) if exists else b""
            replace_file(path, self._apply_edits(data), mode=0o666, before_rename=require_unchanged)
            # Carry over anything that was appended to the old inode during the rename.
            old_file.seek(len(data))
            if appended := old_file.read():
                with open(path, "ab") as new_file:
                    new_file.write(appended)

    def _apply_edits(self, data: bytes) -> bytes:
        lines = list(self.file.lines) if data == self.file.data else io.BytesIO(data).readlines()
        newline = b"\r\n" if lines and lines[0].endswith(b"\r\n") else b"\n"
        replacements = [(self._find_line(lines, index), record) for index, record in self._replacements.items()]
        for index, record in replacements:
            line = lines[index]
            bom = codecs.BOM_UTF8 if line.startswith(codecs.BOM_UTF8) else b""
            line_ending = line[len(line.rstrip(b"\r\n")) :]
            lines[index] = bom if record is None else bom + encode_record(record) + line_ending
        last_line = lines[-1].removeprefix(codecs.BOM_UTF8) if lines else b""
        if self._additions and last_line and not last_line.endswith(b"\n"):
            lines.append(newline)
        output = io.BytesIO()  # a join would hold a large import in memory twice
        output.writelines(lines)
        output.writelines(encode_record(record) + newline for record in self._additions.values())
        return output.getvalue()

    def _find_line(self, lines: list[bytes], original_index: int) -> int:
        """Return the current index of a line of the original file. Raise StoreError if it was changed or removed."""
        expected = self.file.lines[original_index].rstrip()
        if original_index < len(lines) and lines[original_index].rstrip() == expected:
            return original_index
        for index in reversed(range(len(lines))):
            if lines[index].rstrip() == expected:
                return index
        raise build_conflict_error(self.file.path)


def encode_record(record: Mapping[str, object]) -> bytes:
    """Return `record` as one line of compact JSON, without a line ending."""
    # An unpaired surrogate can only have come from a JSON escape, and becomes that escape again.
    return json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def require_writable(path: str) -> None:
    """Raise StoreError if `path` is a read-only file, which an atomic rename would replace regardless."""
    if os.path.exists(path) and not (os.access(path, os.W_OK) and os.stat(path).st_mode & 0o222):
        raise StoreError(f"{path} is read-only, so nothing was changed.", "Make it writable.")


def build_conflict_error(path: str) -> StoreError:
    """Return the error for a write that a concurrent change prevented."""
    return StoreError(f"Another program was changing {path}, so nothing was written.", "Try again.")


def _delete_temporary_files(path: str) -> None:
    """Delete what `replace_file` left behind when its process was killed."""
    directory, name = os.path.split(os.path.realpath(path))
    for entry_name in os.listdir(directory):
        if entry_name.startswith(f".{name}.") and entry_name.endswith(".tmp"):
            os.unlink(os.path.join(directory, entry_name))
