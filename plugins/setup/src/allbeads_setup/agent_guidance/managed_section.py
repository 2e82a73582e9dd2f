"""Edits the section that `ab setup` manages in a file. It operates on bytes, so the rest is preserved exactly."""

import codecs
import re
from hashlib import sha256
from typing import NamedTuple

_VERSION = b"1"
_BODY = b"""\
## Tracking work

This repository tracks its work as beads, with AllBeads.

- Run `ab prime` when a session starts, and again after your context is compacted. It shows what is in progress,
  what is ready, and the commands to use.
- Claim a bead before you work on it, file a new one for other work that you find, and close what you finish.
  `ab onboard` has the steps.
- If `ab` turns out to be ApacheBench, type `allbeads` instead."""
_END_MARKER = b"<!-- allbeads:end -->"
# Fenced code blocks are matched in order to skip them: a marker inside one is only an example.
_FENCE_OR_MARKER = re.compile(
    rb"^(?P<fence>```|~~~)[^`\n]*\n(?s:.*?)^(?P=fence)|(?<![^\r\n])[ \t]*<!-- *allbeads:(?P<edge>begin|end)\b[^\r\n]*",
    re.MULTILINE | re.IGNORECASE,
)
_BEGIN_MARKER = re.compile(rb"<!-- allbeads:begin v%s (?P<digest>[0-9a-f]{12})(?P<new> new-file)? -->" % _VERSION)


class ManagedSection(NamedTuple):
    """The byte offsets and status of the section, including its markers."""

    start: int
    end: int
    is_unmodified: bool
    """Whether it is exactly as some version of `ab setup` wrote it."""
    is_current: bool
    created_file: bool
    """Whether `ab setup` created the file for this section."""


class InstructionDocument:
    """The content of an instruction file. Raises ValueError if it is not text or its markers are unbalanced."""

    def __init__(self, data: bytes) -> None:
        if b"\0" in data:
            raise ValueError("is not UTF-8 text. Save it again as UTF-8")
        self.text = data.removeprefix(codecs.BOM_UTF8)
        self._bom = data[: len(data) - len(self.text)]
        self._newline = b"\r\n" if 2 * data.count(b"\r\n") > data.count(b"\n") else b"\n"
        self.section = self._find_section()

    def _find_section(self) -> ManagedSection | None:
        markers = [match for match in _FENCE_OR_MARKER.finditer(self.text) if match["edge"]]
        if not markers:
            return None
        if [match["edge"].lower() for match in markers] != [b"begin", b"end"]:
            lines = ", ".join(str(self.text.count(b"\n", 0, match.start()) + 1) for match in markers[:6])
            raise ValueError(f"needs one allbeads:begin marker and then one allbeads:end. Correct line {lines}")
        begin, end = markers
        digest = _compute_digest(self.text[begin.end() : end.start()])
        fields = _BEGIN_MARKER.fullmatch(begin[0].strip())
        is_unmodified = bool(fields and fields["digest"] == digest and end[0].strip() == _END_MARKER)
        return ManagedSection(
            begin.start(),
            end.end(),
            is_unmodified,
            is_current=digest == _compute_digest(_BODY),
            created_file=bool(fields and fields["new"]),
        )

    def render_with_section(self, *, is_new_file: bool = False) -> bytes:
        """Return the file with the current section, which replaces an existing one or is appended."""
        text, newline, existing = self.text, self._newline, self.section
        created_file = existing.created_file if existing else is_new_file
        origin = b" new-file" if created_file else b""
        block = b"<!-- allbeads:begin v%s %s%s -->\n\n%s\n\n%s" % (
            _VERSION,
            _compute_digest(_BODY),
            origin,
            _BODY,
            _END_MARKER,
        )
        block = block.replace(b"\n", newline)
        if existing:
            return self._bom + text[: existing.start] + block + text[existing.end :]
        if not text:
            return self._bom + block + newline
        # Preserving the presence or absence of a final newline lets `render_without_section` restore the original.
        ending = newline if text.endswith(b"\n") else b""
        return self._bom + text + (ending or newline * 2) + block + ending

    def render_without_section(self) -> bytes:
        """Return the file without its section, and without the blank line that was added before it."""
        assert self.section
        before, after = self.text[: self.section.start], self.text[self.section.end :]
        remainder = re.sub(rb"\A\r?\n", b"", after)
        if not after:
            before = before.removesuffix(self._newline).removesuffix(self._newline)
        elif before.endswith(b"\n" + self._newline) and (not remainder or remainder.startswith(self._newline)):
            before = before.removesuffix(self._newline)
        return self._bom + before + remainder


def _compute_digest(body: bytes) -> bytes:
    """Hash `body` ignoring whitespace, since git converts line endings and formatters rewrap lines."""
    return sha256(b" ".join(body.split())).hexdigest()[:12].encode()
