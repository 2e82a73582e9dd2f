"""Rendering of a bead's detail with rich. A long bead is slow to render, so this runs in a worker thread.

Links are displayed with their URLs, and are never terminal hyperlinks.
"""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt
from rich.console import Console, Group, RenderableType
from rich.markdown import Markdown
from rich.padding import Padding
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from rich.theme import Theme

from allbeads.protocols.status import RunEvidence
from allbeads.screen import Span, normalize_span, printable
from allbeads_federation.api import (
    METADATA_FIELD_LABELS,
    TEXT_FIELD_LABELS,
    BeadDetail,
    format_context_tag,
    format_priority_tag,
    format_relative_ref,
    format_state_tag,
    group_edges_by_heading,
)
from allbeads_views.dashboard.palette import Palette
from allbeads_views.dashboard.text import sanitize_text

_MAX_LIST_ITEMS = 300
_MAX_MARKDOWN_LENGTH = 70_000
_MAX_TEXT_LENGTH = 500_000
_MAX_URLS = 200
_WEB_URL = re.compile(r"\bhttps?://[a-z0-9][\w.~:/?#@!$&*+,;=%-]{0,2000}", re.ASCII | re.IGNORECASE)
_MARKDOWN_STYLES = frozendict(
    {
        **{f"h{level}": "bold" for level in range(1, 7)},
        **dict.fromkeys(("link", "link_url"), "underline blue"),
        **dict.fromkeys(("block_quote", "hr", "table.border"), "dim"),
        **dict.fromkeys(("item.number", "item.bullet", "list", "code_block"), ""),
        "code": "cyan",
        "table.header": "bold",
    }
)


class RenderedDetail(NamedTuple):
    """The lines of a bead's detail, and the HTTP and HTTPS URLs that the user may choose to open."""

    lines: list[list[Segment]]
    urls: list[str]


def render_detail(
    bead: BeadDetail, evidence: RunEvidence, locked_paths: list[str], width: int, palette: Palette
) -> RenderedDetail:
    """Render `bead` as lines of `width` cells."""
    renderer = _SectionRenderer(palette)
    sections = Group(
        *renderer.render_fields(bead, locked_paths),
        *renderer.render_edges(bead),
        *renderer.render_run(evidence),
        *renderer.render_comments(evidence),
    )
    theme = Theme({f"markdown.{name}": renderer.get_style(style) for name, style in _MARKDOWN_STYLES.items()})
    console = Console(file=io.StringIO(), width=width, theme=theme, markup=False, emoji=False, highlight=False)
    # The output is sanitized again, because Markdown's character references can produce control characters.
    lines = [
        [Segment(printable(text), style and style.update_link()) for text, style, _ in segments]
        for segments in console.render_lines(sections, style=renderer.get_style(""))
    ]
    return RenderedDetail(lines, _extract_urls(bead, evidence))


def _extract_urls(bead: BeadDetail, evidence: RunEvidence) -> list[str]:
    texts = [bead.get(field) for field in ("title", "external_ref", *TEXT_FIELD_LABELS)]
    texts += [comment.get("text") for comment in evidence.comments]
    texts.append(evidence.delivery)
    urls = (url.rstrip(".,;:!?*_") for text in texts if text for url in _WEB_URL.findall(str(text)))
    return list(dict.fromkeys(urls))[:_MAX_URLS]


class _SectionRenderer:
    def __init__(self, palette: Palette) -> None:
        self._palette = palette

    def get_style(self, style: str) -> Style:
        return self._palette.get_style(style, "surface")

    def render_fields(self, bead: BeadDetail, locked_paths: list[str]) -> Iterator[RenderableType]:
        yield self._render_line((str(bead["title"]), "bold"))
        location = format_context_tag(bead["context"], bead["rig"])
        issue_type = f"  {bead['issue_type']}  "
        yield self._render_line(location, "  ", format_priority_tag(bead), issue_type, format_state_tag(bead["state"]))
        yield Text()
        for field, label in METADATA_FIELD_LABELS.items():
            if field != "uri" and (value := bead.get(field)):
                yield self._render_field(label, ", ".join(bead["labels"]) if field == "labels" else str(value))
        if locked_paths:
            yield self._render_field("Locks", (", ".join(locked_paths), "yellow"))
        for field, heading in TEXT_FIELD_LABELS.items():
            if text := bead.get(field):
                yield from self._render_heading(heading)
                yield self._render_markdown(str(text))

    def render_edges(self, bead: BeadDetail) -> Iterator[RenderableType]:
        for heading, related_beads in group_edges_by_heading(bead).items():
            yield from self._render_heading(heading)
            for related in related_beads[:_MAX_LIST_ITEMS]:
                ref = (format_relative_ref(bead, related), "cyan")
                title = str(related["title"])[:300]
                yield self._render_line(ref, "  ", format_state_tag(related["state"]), "  ", title, truncate=True)
            yield from self._render_omitted_count(len(related_beads))

    def render_run(self, evidence: RunEvidence) -> Iterator[RenderableType]:
        if evidence.rows:
            yield from self._render_heading("Run")
        for label, spans in evidence.rows:
            yield self._render_field(label, *spans)
        if evidence.summary:
            yield Text()
            yield self._render_markdown(evidence.summary)

    def render_comments(self, evidence: RunEvidence) -> Iterator[RenderableType]:
        if evidence.comments:
            yield from self._render_heading("Comments")
            yield from self._render_omitted_count(len(evidence.comments))
        for comment in evidence.comments[-_MAX_LIST_ITEMS:]:
            author = comment.get("author") or "?"
            yield self._render_line((author, "cyan"), "  ", (comment.get("created_at") or "", "dim"))
            yield Padding(self._render_markdown(str(comment.get("text") or "")), (0, 0, 1, 2))

    def _render_markdown(self, text: str) -> RenderableType:
        source = sanitize_text(text[:_MAX_TEXT_LENGTH])
        if len(source) > _MAX_MARKDOWN_LENGTH:
            return Text(f"{source}\n… `ab show` has the rest." if len(text) > _MAX_TEXT_LENGTH else source)
        markdown = Markdown("", code_theme="ansi_dark" if self._palette.is_dark else "ansi_light", hyperlinks=False)
        # The parser that rich configures drops <text> as HTML, and joins lines that the author kept separate.
        markdown.parsed = MarkdownIt("js-default").disable("image").parse(source)
        for token in markdown.parsed:
            for child in token.children or ():
                if child.type == "softbreak":
                    child.type = "hardbreak"
        return markdown

    def _render_omitted_count(self, total_count: int) -> Iterator[Text]:
        if total_count > _MAX_LIST_ITEMS:
            message = f"{total_count - _MAX_LIST_ITEMS:,} more are left out. `ab show` has them all."
            yield self._render_line((message, "dim"))

    def _render_heading(self, heading: str) -> Iterator[Text]:
        yield Text()
        yield self._render_line((heading, "bold blue"))

    def _render_field(self, label: str, *spans: Span) -> Text:
        return self._render_line((f"{label:10}", "dim"), *spans)

    def _render_line(self, *spans: Span, truncate: bool = False) -> Text:
        parts = [(text, self.get_style(style)) for text, style in map(normalize_span, spans)]
        return Text.assemble(*parts, no_wrap=truncate, overflow="ellipsis" if truncate else "fold")
