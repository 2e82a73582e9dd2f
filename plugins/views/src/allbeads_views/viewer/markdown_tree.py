"""Conversion of Markdown to a JSON element tree, so that the page never parses HTML."""

from contextlib import suppress

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

type Element = str | tuple[str, dict[str, object], list[Element]]
"""A text node, or a tag with its attributes and children."""

_MAX_MARKDOWN_LENGTH = 100_000
_MAX_DEPTH = 30
_ALLOWED_TAGS = frozenset(
    {"p", "em", "strong", "s", "blockquote", "ul", "ol", "li", "hr", "table", "thead", "tbody", "tr", "th", "td"}
)
# HTML and images are disabled, because displaying a bead must not fetch anything.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")


def parse_markdown(text: str) -> list[Element]:
    """Return the elements of `text`. Text that is too long or too deeply nested becomes one `pre` element."""
    if len(text) <= _MAX_MARKDOWN_LENGTH:
        with suppress(RecursionError):
            return _convert_children(SyntaxTreeNode(_PARSER.parse(text)), 0)
    return [("pre", {}, [text])]


def _convert_children(parent: SyntaxTreeNode, depth: int) -> list[Element]:
    if depth > _MAX_DEPTH:
        raise RecursionError
    return [element for node in parent.children for element in _convert_node(node, _convert_children(node, depth + 1))]


def _convert_node(node: SyntaxTreeNode, children: list[Element]) -> list[Element]:
    match node.type:
        case "softbreak" | "hardbreak":
            return [("br", {}, [])]
        case "code_inline":
            return [("code", {}, [node.content])]
        case "fence" | "code_block":
            return [("pre", {}, [node.content])]
        case "heading":
            return [("h4", {}, children)]
        case "link" if str(node.attrs["href"]).lower().startswith(("https://", "http://")):
            return [("a", {"href": node.attrs["href"], "target": "_blank", "rel": "noreferrer"}, children)]
    if node.tag in _ALLOWED_TAGS:
        return [(node.tag, {"start": node.attrs.get("start")}, children)]
    return children or [node.content]
