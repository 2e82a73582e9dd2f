"""The Mermaid flowchart format, for pull requests and wikis. Mermaid computes the layout."""

import re

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import PARENT_CHILD
from allbeads.protocols.views import Link, Picture, View
from allbeads_views.formats import labels

# Mermaid parses a quoted label as HTML and Markdown, and treats `direction TB` as a statement even there.
_SPECIAL_CHARACTER = re.compile(r"(?<=direction) |(?<![0-9A-Za-z])[-.]|\.(?![0-9])|[!-+/:-@\[-`{-~]|[ﬂ¶°]")


def render_picture(picture: Picture) -> str:
    """Return `picture` as a Mermaid flowchart."""
    lines = ["flowchart LR", f"  %% {labels.format_summary(picture)}"]
    labeler = labels.NodeLabeler(picture)
    for index, node in enumerate(picture.nodes):
        lines.append(f"  n{index}({_quote_label(*labeler.format_lines(node))}):::{labels.get_category(node)}")
    for link in picture.links:
        lines.append(f"  n{link.start} {_format_arrow(link)} n{link.end}")
    for index, cycle in enumerate(picture.cycles):
        lines.append(f"  cycle{index}[{_quote_label(labels.describe_cycle(picture, cycle))}]:::blocked")
    if cyclic_links := labels.find_cyclic_links(picture):
        indexes = ",".join(str(index) for index, link in enumerate(picture.links) if link in cyclic_links)
        lines.append(f"  linkStyle {indexes} stroke:{labels.CYCLE_COLOR},stroke-width:2px")
    for category, colors in labels.COLORS_BY_CATEGORY.items():
        lines.append(f"  classDef {category} fill:{colors.fill},stroke:{colors.stroke},color:#1f2328")
    return "\n".join([*lines, ""])


def _format_arrow(link: Link) -> str:
    if link.type == PARENT_CHILD:
        return "-.->"
    label = labels.format_link_label(link)
    return f"-->|{_quote_label(label)}|" if label else "-->"


def _quote_label(*lines: str) -> str:
    escaped_lines = [_SPECIAL_CHARACTER.sub(lambda match: f"#{ord(match[0])};", line) for line in lines if line]
    return '"' + "<br>".join(escaped_lines) + '"'


@hookimpl
def ab_views(host: Host) -> list[View]:
    """Register the `mermaid` format."""
    return [View("mermaid", [".mmd", ".mermaid"], render_picture)]
