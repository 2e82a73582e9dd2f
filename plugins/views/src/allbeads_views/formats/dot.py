"""The Graphviz DOT format. Graphviz computes the layout."""

from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.model import PARENT_CHILD
from allbeads.protocols.views import Link, Picture, View
from allbeads_views.formats import labels

# Graphviz interprets backslash escapes and HTML entities inside a quoted label.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
_MAX_DESCRIBED_CYCLES = 5


def render_picture(picture: Picture) -> str:
    """Return `picture` as a DOT digraph."""
    cycles = [labels.describe_cycle(picture, cycle) for cycle in picture.cycles[:_MAX_DESCRIBED_CYCLES]]
    caption = _quote_label(labels.sanitize_label(picture.title), labels.format_summary(picture), *cycles)
    lines = [
        "digraph beads {",
        f'  graph [rankdir=LR, pack=true, fontname="Helvetica", labelloc=t, labeljust=l, label={caption}]',
        '  node [shape=box, style="rounded,filled", fontname="Helvetica", fontsize=11, width=2.8]',
        '  edge [color="#6e7781", fontname="Helvetica", fontsize=9]',
    ]
    labeler = labels.NodeLabeler(picture)
    for index, node in enumerate(picture.nodes):
        colors = labels.COLORS_BY_CATEGORY[labels.get_category(node)]
        label = _quote_label(*labeler.format_lines(node))
        lines.append(f'  n{index} [label={label}, color="{colors.stroke}", fillcolor="{colors.fill}"]')
    cyclic_links = labels.find_cyclic_links(picture)
    lines += [_format_edge(link, is_cyclic=link in cyclic_links) for link in picture.links]
    return "\n".join([*lines, "}\n"])


def _format_edge(link: Link, *, is_cyclic: bool) -> str:
    attributes = []
    if link.type == PARENT_CHILD:
        attributes.append("style=dashed")
    if link.type == PARENT_CHILD or is_cyclic:
        attributes.append("constraint=false")
    if is_cyclic:
        attributes.append(f'color="{labels.CYCLE_COLOR}"')
    if label := labels.format_link_label(link):
        attributes.append(f"xlabel={_quote_label(label)}")
    statement = f"  n{link.start} -> n{link.end}"
    return f"{statement} [{', '.join(attributes)}]" if attributes else statement


def _quote_label(*lines: str) -> str:
    return '"' + "".join(line.translate(_ESCAPES) + "\\l" for line in lines if line) + '"'


@hookimpl
def ab_views(host: Host) -> list[View]:
    """Register the `dot` format."""
    return [View("dot", [".dot", ".gv"], render_picture)]
