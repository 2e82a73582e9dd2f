"""Shadows: one line in the Boss for each epic of a rig. They are outside the Boss's store, so they are not beads."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NotRequired, TypedDict, cast

from allbeads.files import read_file, replace_file
from allbeads.model import Ref
from allbeads.records import BeadRecord
from allbeads_boss.beads import list_edges, parse_timestamp
from allbeads_boss.layout import SHADOWS_DIRECTORY

_FORMAT_VERSION = 1
_MAX_FILE_BYTES = 1 << 30
_STATUS_RANKS = frozendict({"in_progress": 1, "closed": 2, "tombstone": 3})


class ShadowEdge(TypedDict):
    """An epic's edge to a bead in another rig."""

    type: str
    uri: str


class Shadow(TypedDict):
    """The summary of an epic. A tombstone, for a bead that was deleted or is no longer an epic, has no optional key."""

    version: int
    id: str
    uri: str
    summary: NotRequired[str]
    status: str
    priority: NotRequired[int]
    dependencies: NotRequired[list[ShadowEdge]]
    updated_at: str


def get_shadow_path(boss_directory: str, rig_name: str) -> str:
    """Return the path of the file that holds a rig's shadows."""
    return os.path.join(boss_directory, SHADOWS_DIRECTORY, f"{rig_name}.jsonl")


def read_shadows(path: str) -> dict[str, Shadow]:
    """Return the newest shadow of each bead in the file at `path`, by id."""
    return _select_newest(_parse_shadows(read_file(path, _MAX_FILE_BYTES))) if os.path.isfile(path) else {}


def find_orphaned_shadow_files(paths: Iterable[str], rig_names: Iterable[str]) -> set[str]:
    """Return the shadow files among `paths`, which are relative to the Boss, that belong to none of `rig_names`."""
    file_names = {f"{name.lower()}.jsonl" for name in rig_names}
    return {
        path
        for path in paths
        if os.path.dirname(path) == SHADOWS_DIRECTORY and os.path.basename(path).lower() not in file_names
    }


def merge_shadows(local: bytes, remote: bytes) -> bytes:
    """Merge two versions of a shadow file, keeping the newest shadow of each bead."""
    return _encode_shadows(_select_newest([*_parse_shadows(local), *_parse_shadows(remote)]))


def update_shadows(
    path: str, rig_name: str, beads: Iterable[BeadRecord], deleted_ids: set[str], *, dry_run: bool
) -> list[str]:
    """Update a rig's shadow file, and return the ids that changed. Only a later version of a bead replaces a shadow."""
    old_shadows = read_shadows(path)
    candidates = list(old_shadows.values())
    for bead in beads:
        if bead.get("issue_type") == "epic":
            candidates.append(_build_shadow(rig_name, bead))
        elif bead["id"] in old_shadows:
            candidates.append(_build_tombstone(rig_name, bead["id"], bead["updated_at"]))
    for bead_id in deleted_ids & old_shadows.keys():
        candidates.append(_build_tombstone(rig_name, bead_id, old_shadows[bead_id]["updated_at"]))
    new_shadows = _select_newest(candidates)
    changed_ids = [bead_id for bead_id, shadow in new_shadows.items() if shadow != old_shadows.get(bead_id)]
    if changed_ids and not dry_run:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        replace_file(path, _encode_shadows(new_shadows), mode=0o666)
    return changed_ids


def _build_shadow(rig_name: str, epic: BeadRecord) -> Shadow:
    # It depends on nothing but the bead, so every Sheriff writes the same line for the same version.
    return {
        "version": _FORMAT_VERSION,
        "id": epic["id"],
        "uri": Ref(rig_name, epic["id"]).display_form,
        "summary": epic["title"],
        "status": epic["status"],
        "priority": epic["priority"],
        "dependencies": [
            {"type": edge_type, "uri": target.display_form}
            for edge_type, target in sorted(list_edges(epic))
            if target.rig
        ],
        "updated_at": epic["updated_at"],
    }


def _build_tombstone(rig_name: str, bead_id: str, updated_at: str) -> Shadow:
    uri = Ref(rig_name, bead_id).display_form
    return {"version": _FORMAT_VERSION, "id": bead_id, "uri": uri, "status": "tombstone", "updated_at": updated_at}


def _select_newest(shadows: Iterable[Shadow]) -> dict[str, Shadow]:
    return {shadow["id"]: shadow for shadow in sorted(shadows, key=_get_sort_key)}


def _get_sort_key(shadow: Shadow) -> tuple[float, int, int, str]:
    # Ties need breaking because Dolt can add an edge, or change a bead twice, without changing `updated_at`.
    line = json.dumps(shadow, sort_keys=True)
    return parse_timestamp(shadow["updated_at"]), _STATUS_RANKS.get(shadow["status"], 0), len(line), line


def _parse_shadows(data: bytes) -> Iterator[Shadow]:
    """Yield the valid lines. Conflict markers and damaged lines are skipped, since the next cycle regenerates them."""
    for line in data.decode("utf-8-sig", "replace").split("\n"):
        with suppress(ValueError, RecursionError):
            match json.loads(line):
                case {"id": str(), "status": str(), "updated_at": str()} as shadow:
                    yield cast("Shadow", shadow)


def _encode_shadows(shadows: Mapping[str, Shadow]) -> bytes:
    return "".join(json.dumps(shadows[bead_id], separators=(",", ":")) + "\n" for bead_id in sorted(shadows)).encode()
