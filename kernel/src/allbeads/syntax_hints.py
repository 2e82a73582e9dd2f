"""Detects syntax errors that editors and word processors introduce, which a parser's message does not explain."""

import re

_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019"
_HINTS_BY_PATTERN = (
    (r"\r(?!\n)", "Its lines end with CR alone. Save it with LF or CRLF."),
    (r"^\s*```", "Remove the ``` lines, which belong to the page that it was copied from."),
    (f"[{_CURLY_QUOTES}]", "That line has curly quotes. Type straight ones."),
    ("[\u00a0\u2007\u202f\u200b\ufeff]", "That line has a no-break or invisible space. Type it again."),
    (r"\\", "That line has a backslash, which starts an escape. Write paths with /."),
)


def find_syntax_hint(text: str, error: Exception) -> str:
    """Return a hint for the line of `text` that the message of `error` names, or "" if no hint applies."""
    lines = re.split(r"\r?\n", text)
    line_numbers = re.findall(r"\bline (\d+)", str(error))
    if line_numbers and (index := int(line_numbers[-1]) - 1) < len(lines):
        for pattern, hint in _HINTS_BY_PATTERN:
            if re.search(pattern, lines[index]):
                return hint
    return ""


def normalize_whitespace(text: str) -> str:
    """Replace tabs and no-break spaces, which YAML does not accept as indentation, with spaces."""
    return text.replace("\u00a0", " ").expandtabs(4)


def strip_curly_quotes(word: str) -> str:
    """Remove enclosing curly quotes, which YAML treats as part of the value."""
    return word[1:-1] if len(word) > 1 and word[0] in _CURLY_QUOTES and word[-1] in _CURLY_QUOTES else word
