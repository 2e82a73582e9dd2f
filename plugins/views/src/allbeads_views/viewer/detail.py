"""The response for the page's detail pane."""

from typing import TypedDict

from allbeads.host import Host
from allbeads.protocols.status import EvidenceRow
from allbeads.records import CommentRecord
from allbeads_federation.api import (
    METADATA_FIELD_LABELS,
    TEXT_FIELD_LABELS,
    BeadDetail,
    RelatedBead,
    format_relative_ref,
    get_bead,
    group_edges_by_heading,
)
from allbeads_views.board.status_sources import get_run_evidence
from allbeads_views.viewer.markdown_tree import Element, parse_markdown

_MAX_EDGES_PER_GROUP = 100
_MAX_COMMENTS = 100


class _MetadataField(TypedDict):
    label: str
    value: str
    is_timestamp: bool


class _Edge(TypedDict):
    uri: str
    name: str
    title: str
    state: str
    endpoints: tuple[str, str]
    """The URIs of the dependent and of its target."""


class _EdgeGroup(TypedDict):
    heading: str
    edges: list[_Edge]
    omitted_count: int


class _TextSection(TypedDict):
    heading: str
    content: list[Element]


class _Run(TypedDict):
    rows: list[EvidenceRow]
    summary: list[Element]


class _Comment(TypedDict):
    author: str | None
    created_at: str | None
    content: list[Element]


class DetailResponse(TypedDict):
    """One bead, with its Markdown parsed and its edges grouped."""

    uri: str
    id: str
    rig: str
    context: str
    title: str
    status: str
    state: str
    priority: int
    fields: list[_MetadataField]
    edge_groups: list[_EdgeGroup]
    sections: list[_TextSection]
    run: _Run
    comments: list[_Comment]
    omitted_comment_count: int


def get_detail(host: Host, *, ref: str) -> DetailResponse:
    """Return the detail of the bead `ref`."""
    bead = get_bead(host, ref)
    evidence = get_run_evidence(host, bead)
    return DetailResponse(
        uri=bead["uri"],
        id=bead["id"],
        rig=bead["rig"],
        context=bead["context"],
        title=bead["title"],
        status=bead["status"],
        state=bead["state"],
        priority=bead["priority"],
        fields=_list_fields(bead),
        edge_groups=[
            _build_edge_group(bead, heading, group) for heading, group in group_edges_by_heading(bead).items()
        ],
        sections=[
            _TextSection(heading=label, content=parse_markdown(str(text)))
            for field, label in TEXT_FIELD_LABELS.items()
            if (text := bead.get(field))
        ],
        run=_Run(rows=evidence.rows, summary=parse_markdown(evidence.summary)),
        comments=[_build_comment(comment) for comment in evidence.comments[-_MAX_COMMENTS:]],
        omitted_comment_count=max(0, len(evidence.comments) - _MAX_COMMENTS),
    )


def _list_fields(bead: BeadDetail) -> list[_MetadataField]:
    fields = []
    for field, label in {"issue_type": "Type", **METADATA_FIELD_LABELS}.items():
        if value := bead.get(field):
            text = ", ".join(bead["labels"]) if field == "labels" else str(value)
            fields.append(_MetadataField(label=label, value=text, is_timestamp=field.endswith(("_at", "_until"))))
    return fields


def _build_edge_group(bead: BeadDetail, heading: str, related_beads: list[RelatedBead]) -> _EdgeGroup:
    edges = [
        _Edge(
            uri=related["uri"],
            name=format_relative_ref(bead, related),
            title=related["title"],
            state=related["state"],
            endpoints=(bead["uri"], related["uri"]) if related["is_outgoing"] else (related["uri"], bead["uri"]),
        )
        for related in related_beads[:_MAX_EDGES_PER_GROUP]
    ]
    return _EdgeGroup(heading=heading, edges=edges, omitted_count=len(related_beads) - len(edges))


def _build_comment(comment: CommentRecord) -> _Comment:
    content = parse_markdown(comment.get("text") or "")
    return _Comment(author=comment.get("author"), created_at=comment.get("created_at"), content=content)
