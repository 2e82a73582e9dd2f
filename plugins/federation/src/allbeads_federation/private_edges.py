"""Edges between contexts. They are stored in the user's local state, so that neither repository names the other."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from allbeads.host import Host
lazy from allbeads.state import Document, JsonFormat


class PrivateEdge(NamedTuple):
    """An edge between two contexts. The field names are the keys in the file."""

    context: str
    rig: str
    id: str
    type: str
    to_context: str
    to_rig: str
    to_id: str


def get_private_edges_path(host: Host) -> str:
    """Return the path of the file, which may not exist."""
    return os.path.join(host.paths.state, "private-edges.json")


def load_private_edges(host: Host) -> list[PrivateEdge]:
    """Return all private edges, including those that `AB_CONTEXT` hides."""
    path = get_private_edges_path(host)
    try:
        os.stat(path)
    except FileNotFoundError:  # every query gets here, and this avoids importing `allbeads.state`
        return []
    return _build_format().read(path, _parse_edges) or []


def save_private_edges(host: Host, edges: Sequence[PrivateEdge]) -> None:
    """Replace all private edges. The caller must hold the "edges" lock."""
    _build_format().write(get_private_edges_path(host), {"edges": [edge._asdict() for edge in edges]})


def _build_format() -> JsonFormat:
    return JsonFormat(1, indent=1, damage_hint="Correct it, or delete it and add your edges between contexts again.")


def _parse_edges(document: Document) -> list[PrivateEdge]:
    return [PrivateEdge._make(str(edge[field]) for field in PrivateEdge._fields) for edge in document["edges"]]
