"""Reads and edits the tasks of a Markdown file. Other lines, line endings and a byte-order mark are preserved."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import count, pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from allbeads.files import read_file, replace_file
from allbeads.protocols.sources import RefusedError

_MAX_FILE_BYTES = 1 << 20
_BOM = "\ufeff"
_NEWLINE_PATTERN = re.compile(r"\r\n|\r|\n")
_LINE_PATTERN = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_TASK_PATTERN = re.compile(r"([\s>]*(?:[-*+]|\d+[.)])\s+)\[([ xX\xa0])\](\s+)(\S.*)")
_ID_COMMENT_PATTERN = re.compile(r"<!-- ab:(?P<id>\w+)(?P<edges>(?: (?:blocks|parent-child):\w+)*) -->")
_NOTE_PATTERN = re.compile(r"[\s>]*> (?P<text>.*) <!-- ab-note:(?P<marker>\S+) -->\s*")


@dataclass
class Task:
    """A list item with a checkbox. Its id and edges are stored in an HTML comment on its line."""

    id: str
    title: str
    checkbox: str = " "
    """The character between the brackets."""
    bullet: str = "- "
    separator: str = " "
    """The whitespace between the checkbox and the title."""
    edges: list[str] = field(default_factory=list)
    """Each has the form KIND:TASK_ID."""
    notes: dict[str, str] = field(default_factory=dict)
    """The text of each note, by the mirror's marker."""

    def format_line(self) -> str:
        """Return the task's line, without a line ending."""
        comment = f"<!-- ab:{' '.join([self.id, *self.edges])} -->"
        return f"{self.bullet}[{self.checkbox}]{self.separator}{self.title} {comment}"


class _TaskLocation(NamedTuple):
    start: int
    """The index of the task's line."""
    end: int
    """The index of the first line after its paragraph and notes."""
    original_line: str
    """The result of `format_line` when the task was read, or "" if its id is not in the file yet."""


def escape_line(text: str) -> str:
    """Return `text` as a single line that can neither start another task nor be taken for an id comment."""
    return " ".join(text.split()).replace("<!--", "<\\!--")


class Document:
    """A checklist file in memory. Edit `tasks`, then call `save`.

    Raises:
        RefusedError: The file is not UTF-8 text, or two tasks have the same id.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._original_data = read_file(path, _MAX_FILE_BYTES)
        text = _decode_text(path, self._original_data)
        self._bom = _BOM if text.startswith(_BOM) else ""
        self._lines: list[str] = _LINE_PATTERN.findall(text.removeprefix(_BOM))
        newline_match = _NEWLINE_PATTERN.search(text)
        self._newline = newline_match[0] if newline_match else "\n"
        self.tasks: dict[str, Task] = {}
        self._locations: dict[str, _TaskLocation] = {}
        self._parse_tasks()

    def add_task(self, task: Task) -> None:
        """Append `task` to the end of the document."""
        self._insert_line(len(self._lines), task.format_line())
        self._lines = _LINE_PATTERN.findall("".join(self._lines))
        self.tasks.clear()
        self._parse_tasks()
        if task.id not in self.tasks:
            raise RefusedError(f"{self.path} ends inside a code or HTML block.", "Close it, and add a blank line.")

    def add_note(self, task: Task, text: str, marker: str) -> None:
        """Add `text` as a block quote below `task`."""
        indent = re.sub(r"[^\s>]", " ", task.bullet)
        self._insert_line(self._locations[task.id].end, f"{indent}> {escape_line(text)} <!-- ab-note:{marker} -->")

    def save(self) -> None:
        """Write any changes, including the ids of new tasks. Raise RefusedError if the file has changed on disk."""
        for task in self.tasks.values():
            location = self._locations[task.id]
            if task.format_line() != location.original_line:
                line = self._lines[location.start]
                content_length = len(_NEWLINE_PATTERN.split(line)[0].rstrip())
                self._lines[location.start] = task.format_line() + line[content_length:]
        data = (self._bom + "".join(self._lines)).encode(errors="replace")
        if data != self._original_data:
            replace_file(self.path, data, before_rename=self._check_unchanged)

    def is_current(self) -> bool:
        """Return whether the file still has the content that was read."""
        return read_file(self.path, _MAX_FILE_BYTES) == self._original_data

    def _check_unchanged(self) -> None:
        if not self.is_current():
            raise RefusedError(f"Another program changed {self.path} during the sync.", "Sync again.")

    def _parse_tasks(self) -> None:
        used_ids = {comment["id"] for line in self._lines for comment in _ID_COMMENT_PATTERN.finditer(line)}
        for start, paragraph_end in self._find_list_items():
            match = _TASK_PATTERN.match(self._lines[start].rstrip())
            if not match:
                continue
            bullet, checkbox, separator, content = match.groups()
            comment = _ID_COMMENT_PATTERN.search(content)
            title = _ID_COMMENT_PATTERN.sub("", content).strip()
            task_id = comment["id"] if comment else _allocate_id(title, used_ids)
            if task_id in self.tasks:
                message = f"{self.path}: lines {self._locations[task_id].start + 1} and {start + 1} have the same id."
                raise RefusedError(message, "Delete the <!-- ab:… --> comment from the copy.")
            task = Task(task_id, title, checkbox, bullet, separator, comment["edges"].split() if comment else [])
            end = paragraph_end
            while end < len(self._lines) and (note := _NOTE_PATTERN.fullmatch(self._lines[end])):
                task.notes[note["marker"]] = note["text"]
                end += 1
            self.tasks[task_id] = task
            self._locations[task_id] = _TaskLocation(start, end, task.format_line() if comment else "")

    def _find_list_items(self) -> list[list[int]]:
        """Return the line range of the first paragraph of each list item, outside code blocks and comments."""
        # Pasted text often has no-break spaces, which the parser does not treat as whitespace.
        tokens = MarkdownIt().disable("inline").parse("".join(self._lines).replace("\xa0", " "))
        return [
            child.map
            for parent, child in pairwise(tokens)
            if parent.type == "list_item_open" and child.type == "paragraph_open" and child.map
        ]

    def _insert_line(self, index: int, text: str) -> None:
        """Append `text` to the element before `index`, so that the indexes of the other lines stay valid."""
        if not self._lines:
            self._lines.append(text + self._newline)
        elif self._lines[index - 1].endswith(("\r", "\n")):
            self._lines[index - 1] += text + self._newline
        else:
            self._lines[index - 1] += self._newline + text


def _decode_text(path: str, data: bytes) -> str:
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return data.decode()
    raise RefusedError(f"{path} is not UTF-8 text, or holds a NUL byte.", "Save it as plain UTF-8.")


def _allocate_id(title: str, used_ids: set[str]) -> str:
    """Derive an unused id from `title`, so that reading needs no write and every clone gets the same id."""
    candidates = (sha256(f"{attempt} {title}".encode()).hexdigest()[:8] for attempt in count())
    task_id = next(candidate for candidate in candidates if candidate not in used_ids)
    used_ids.add(task_id)
    return task_id
