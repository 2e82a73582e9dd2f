"""Converts between Markdown and the Atlassian Document Format (ADF).

marklas reads ADF. Its writer drops text such as `Vec<T>` and turns HTML into mentions, so it is not used.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import marklas
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

# A node or a mark. Its keys depend on its `type`.
type AdfNode = dict[str, Any]

_MARK_TYPES = frozendict(strong="strong", em="em", s="strike")
_LIST_TYPES = frozendict(bullet_list="bulletList", ordered_list="orderedList")


def convert_adf_to_markdown(document: AdfNode) -> str:
    """Return `document` as Markdown, or as plain text if it is malformed."""
    try:
        return marklas.to_md(document, plain=True).strip()
    except Exception:  # one malformed document must not stop a project's sync
        return " ".join(_iter_text(document))


def _iter_text(document: AdfNode) -> Iterator[str]:
    stack: list[object] = [document]
    while stack:
        node = stack.pop()
        if isinstance(node, list):
            stack += reversed(node)
        elif isinstance(node, dict):
            stack.append(node.get("content"))
            if isinstance(text := node.get("text"), str) and text:
                yield text


@cache
def _get_parser() -> MarkdownIt:
    return MarkdownIt("js-default")


def convert_markdown_to_adf(text: str) -> AdfNode:
    """Return `text` as an ADF document. It contains no mention node, so it notifies nobody."""
    return {
        "type": "doc",
        "version": 1,
        "content": list(_convert_blocks(SyntaxTreeNode(_get_parser().parse(text)).children)),
    }


def _convert_blocks(nodes: Iterable[SyntaxTreeNode], *, is_nested: bool = False) -> Iterator[AdfNode]:
    """Convert block nodes. With `is_nested`, flatten all but the paragraphs, lists and code that ADF allows there."""
    for node in nodes:
        if node.type in ("fence", "code_block"):
            language = {"attrs": {"language": node.info.split()[0]}} if node.info.strip() else {}
            yield {"type": "codeBlock", **language, "content": _build_text_nodes(node.content.removesuffix("\n"), [])}
        elif node.type in _LIST_TYPES:
            start = {"attrs": {"order": node.attrs["start"]}} if "start" in node.attrs else {}
            yield {
                "type": _LIST_TYPES[node.type],
                **start,
                "content": [_convert_container("listItem", child) for child in node.children],
            }
        elif node.type == "inline":
            yield {"type": "paragraph", "content": list(_convert_inlines(node.children, []))}
        elif is_nested or node.type == "paragraph":
            yield from _convert_blocks(node.children, is_nested=True)
        elif node.type == "heading":
            yield {
                "type": "heading",
                "attrs": {"level": int(node.tag[1])},
                "content": list(_convert_inlines(node.children, [])),
            }
        elif node.type == "blockquote":
            yield _convert_container("blockquote", node)
        elif node.type == "table":
            yield {
                "type": "table",
                "content": [_convert_table_row(row) for section in node.children for row in section.children],
            }
        else:
            yield {"type": "rule"}


def _convert_table_row(row: SyntaxTreeNode) -> AdfNode:
    cells = [_convert_container("tableHeader" if cell.type == "th" else "tableCell", cell) for cell in row.children]
    return {"type": "tableRow", "content": cells}


def _convert_container(node_type: str, node: SyntaxTreeNode) -> AdfNode:
    content = list(_convert_blocks(node.children, is_nested=True))
    if not content or content[0]["type"] in _LIST_TYPES.values():
        content.insert(0, {"type": "paragraph", "content": []})
    return {"type": node_type, "content": content}


def _convert_inlines(nodes: Iterable[SyntaxTreeNode], marks: list[AdfNode]) -> Iterator[AdfNode]:
    for node in nodes:
        if node.type in ("softbreak", "hardbreak"):
            yield {"type": "hardBreak"}
        elif node.type == "code_inline":
            yield from _build_text_nodes(
                node.content, [*(mark for mark in marks if mark["type"] == "link"), {"type": "code"}]
            )
        elif node.type in ("link", "image"):
            url = str(node.attrs.get("href") or node.attrs.get("src") or "")
            link_marks = [mark for mark in marks if mark["type"] != "link"]
            link_marks.append({"type": "link", "attrs": {"href": url}})
            yield from (
                _convert_inlines(node.children, link_marks) if node.children else _build_text_nodes(url, link_marks)
            )
        elif node.type in _MARK_TYPES:
            mark = {"type": _MARK_TYPES[node.type]}
            yield from _convert_inlines(node.children, marks if mark in marks else [*marks, mark])
        elif node.type == "inline":
            yield from _convert_inlines(node.children, marks)
        else:
            yield from _build_text_nodes(node.content, marks)


def _build_text_nodes(text: str, marks: list[AdfNode]) -> list[AdfNode]:
    """Return one text node, or none for empty `text`, which ADF forbids."""
    if not text:
        return []
    node: AdfNode = {"type": "text", "text": text}
    if marks:
        node["marks"] = marks
    return [node]
