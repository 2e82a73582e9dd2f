"""Substring search over the text of beads.

The first search of a store writes its case-folded text to search files beside the snapshot file. Later searches scan
those. This keeps indexing cheap, and finds any part of a word in any script.

A search file has one line for each bead: the text, a NUL, and the bead's index in its rig.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
lazy from unicodedata import normalize

from allbeads.errors import UsageError
from allbeads.files import read_file, replace_file
from allbeads.host import Host
from allbeads.model import Rig
from allbeads_federation.graph import Graph, ask
from allbeads_federation.index.database import DamagedIndexError
from allbeads_federation.index.schema import KEYS_PARAMETER_SQL, get_key_range
from allbeads_federation.index.snapshots import read_snapshot_records
from allbeads_federation.queries.filters import PRIORITY_ORDER, Filter, select_bead_keys
from allbeads_federation.queries.lists import load_list_records
lazy from allbeads.records import FederatedBeadRecord

_MAX_TERMS = 64
_MAX_FILE_BYTES = 1 << 32
_TEXT_TERMINATOR = b"\0"
_FILE_TRAILER = b"\n\0"
_HEADING_FIELDS = ("id", "title", "labels")
_BODY_FIELDS = ("description", "design", "acceptance_criteria", "notes", "close_reason", "external_ref", "comments")
_FIELDS_BY_SUFFIX = frozendict({".heading": _HEADING_FIELDS, ".text": _HEADING_FIELDS + _BODY_FIELDS})
_RESULT_ORDER = f"id != :text, NOT live, {PRIORITY_ORDER}"


def search_beads(host: Host, text: str, bead_filter: Filter) -> list[FederatedBeadRecord]:
    """Return the beads that contain every word of `text`.

    Matches in the id, title and labels come before matches elsewhere. Within each group, live beads come first.
    """
    terms = list(set(_fold_case(text).split()))
    if not 0 < len(terms) <= _MAX_TERMS:
        raise UsageError(f"Search needs 1 to {_MAX_TERMS} words.", "For example: ab search login token")

    def run_query(graph: Graph) -> list[FederatedBeadRecord]:
        _ensure_search_files(graph, graph.selected_rigs)
        result_keys: list[int] = []
        for suffix in _FIELDS_BY_SUFFIX:
            seen = set(result_keys)
            keys = [
                key for rig in graph.selected_rigs for key in _scan_file(graph, rig, suffix, terms) if key not in seen
            ]
            remaining_limit = bead_filter.limit - len(result_keys) if bead_filter.limit else 0
            result_keys += select_bead_keys(
                graph,
                bead_filter._replace(limit=remaining_limit),
                [f"key IN ({KEYS_PARAMETER_SQL})"],
                _RESULT_ORDER,
                keys=json.dumps(keys),
                text=text.strip(),
            )
            if 0 < bead_filter.limit <= len(result_keys):
                break
        return load_list_records(graph, result_keys)

    return ask(host, run_query, context=bead_filter.context, rig=bead_filter.rig)


def search_bead_keys(graph: Graph, rig: Rig, terms: Sequence[str]) -> list[int]:
    """Return the keys of the rig's beads that contain all `terms`, unsorted."""
    _ensure_search_files(graph, [rig])
    return list(_scan_file(graph, rig, ".text", [_fold_case(term) for term in terms]))


def load_search_headings(graph: Graph, rig: Rig) -> list[str]:
    """Return the case-folded id, title and labels of each bead, in the order of the beads' indexes in the rig."""
    _ensure_search_files(graph, [rig])
    return re.sub(rb"\0\d+\n", b"\n", _read_search_file(graph, rig, ".heading")).decode().split("\n")[:-2]


def _fold_case(text: str) -> bytes:
    if not text.isascii():
        text = normalize("NFC", text)
    return text.casefold().encode(errors="replace").replace(b"\n", b" ").replace(_TEXT_TERMINATOR, b" ")


def _ensure_search_files(graph: Graph, rigs: Sequence[Rig]) -> None:
    pending_rigs = [
        rig
        for rig in rigs
        if not all(os.path.exists(graph.get_snapshot_path(rig) + suffix) for suffix in _FIELDS_BY_SUFFIX)
    ]
    with graph.host.screen.progress("Preparing search", len(pending_rigs)) as advance:
        for rig in pending_rigs:
            _write_search_files(graph, rig)
            advance()


def _write_search_files(graph: Graph, rig: Rig) -> None:
    snapshot_path = graph.get_snapshot_path(rig)
    key_range = get_key_range(graph.get_rig_number(rig))
    keys_and_ids = graph.db.execute("SELECT key, id FROM beads WHERE key BETWEEN ? AND ?", key_range).fetchall()
    records = read_snapshot_records(snapshot_path, keys_and_ids)
    for suffix, fields in _FIELDS_BY_SUFFIX.items():
        lines = []
        for index, record in enumerate(records):
            text = " ".join([_extract_text(record.get(field)) for field in fields if field in record])
            lines.append(b"%b%b%d\n" % (_fold_case(text), _TEXT_TERMINATOR, index))
        replace_file(snapshot_path + suffix, b"".join(lines) + _FILE_TRAILER, durable=False)


def _extract_text(value: object) -> str:
    if isinstance(value, list):
        return " ".join(str(item.get("text", "") if isinstance(item, dict) else item) for item in value)
    return str(value or "")


def _read_search_file(graph: Graph, rig: Rig, suffix: str) -> bytes:
    path = graph.get_snapshot_path(rig) + suffix
    try:
        data = read_file(path, limit=_MAX_FILE_BYTES)
    except FileNotFoundError:
        data = b""
    if not data.endswith(_FILE_TRAILER):
        raise DamagedIndexError(f"{path} is truncated")
    return data


def _scan_file(graph: Graph, rig: Rig, suffix: str, terms: Sequence[bytes]) -> Iterator[int]:
    """Yield the keys of the lines that contain all `terms`. The longest term, as the most selective, leads the scan."""
    data = _read_search_file(graph, rig, suffix)
    first_key, _ = get_key_range(graph.get_rig_number(rig))
    longest_term, *other_terms = sorted(terms, key=len, reverse=True)
    position = data.find(longest_term)
    while position >= 0:
        line_end = data.index(b"\n", position)
        text_end = data.rindex(_TEXT_TERMINATOR, 0, line_end)
        if position < text_end:
            line_start = data.rfind(b"\n", 0, position) + 1 if other_terms else 0
            if all(data.find(term, line_start, text_end) >= 0 for term in other_terms):
                yield first_key + int(data[text_end + 1 : line_end])
        position = data.find(longest_term, line_end)
