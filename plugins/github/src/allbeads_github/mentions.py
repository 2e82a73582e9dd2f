"""Escapes text that is copied to GitHub, so that it notifies no user and closes no issue."""

import re
from itertools import count
from secrets import token_hex

from markdown_it import MarkdownIt

# A code span would not be a safe escape: one stray backtick before it ends it.
_ZERO_WIDTH_SPACE = "\u200b"
# Matches up to the point where the escape goes. URLs match too, so that an `@` inside one is skipped.
_TRIGGER = re.compile(
    r"""(?<![a-z0-9])(?:
        (?P<url>https?://[a-z0-9][a-z0-9./:@%?=+-]*)
        | (?:@|&commat;|&\#0*64;|&\#x0*40;)(?=[a-z0-9&])
        | (?:clos|fi|resolv)(?=(?:e[sd]?|x|xe[sd])[\W_]{1,20}(?:[\w.-]{1,100}/[\w.-]{1,100}\#|(?<=\#)|gh-)\d
                              |(?:e[sd]?|x|xe[sd])[\W_]{1,20}https?://)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_ESCAPED_TRIGGER = re.compile(rf"(@|;|clos|fi|resolv){_ZERO_WIDTH_SPACE}", re.IGNORECASE)


def escape_mentions(text: str) -> str:
    """Insert a zero-width space into each `@name` and each closing keyword (`Fixes #1`) outside code."""
    if not _TRIGGER.search(text):
        return text
    indexes_in_code = _find_triggers_in_code(text)
    indexes = count()

    def escape_trigger(match: re.Match[str]) -> str:
        return match[0] if next(indexes) in indexes_in_code or match["url"] else match[0] + _ZERO_WIDTH_SPACE

    return _TRIGGER.sub(escape_trigger, text)


def unescape_mentions(text: str) -> str:
    """Reverse `escape_mentions`."""
    return _ESCAPED_TRIGGER.sub(r"\1", text) if _ZERO_WIDTH_SPACE in text else text


def _find_triggers_in_code(text: str) -> set[int]:
    """Return the indexes of the matches inside code. The parser reports no offsets, so each match is tagged first."""
    tag = token_hex(6)
    indexes = count()
    tagged_text = _TRIGGER.sub(lambda match: f"{match[0]}{tag}{next(indexes)}x", text)
    blocks = MarkdownIt("commonmark").enable("table").parse(tagged_text)
    tokens = (token for block in blocks for token in (block, *(block.children or ())))
    code = " ".join(token.content for token in tokens if token.type in ("fence", "code_block", "code_inline"))
    return set(map(int, re.findall(rf"{tag}(\d+)x", code)))
