"""Writing the comments of a bead and the memories of a rig."""

import re
from collections.abc import Mapping

from allbeads.errors import NotFoundError, suggest_spelling
from allbeads.files import compute_short_hash
from allbeads.host import Host
from allbeads_federation.edits.fields import MAX_TEXT_BYTES, validate_text
from allbeads_federation.edits.writers import Caller, locate_bead, lock_across_stores, open_writer, select_target_rig
lazy from allbeads.records import CommentRecord
lazy from allbeads_federation.queries.lists import list_memories
lazy from allbeads_federation.records import MemoryChange

_MAX_KEY_BYTES = 200


def add_comment(host: Host, ref: str, text: str, caller: Caller = Caller()) -> CommentRecord:
    """Add a comment to a bead, and return the comment."""
    validate_text("comment", text, MAX_TEXT_BYTES, required=True)
    location = locate_bead(host, ref, caller)
    with open_writer(host, location.rig, caller) as (writer, _):
        return writer.comment(location.id, text)


def save_memory(host: Host, text: str, key: str | None = None, caller: Caller = Caller()) -> MemoryChange:
    """Store a memory in the target rig. Only an explicit `key` can replace a different memory."""
    validate_text("memory", text, MAX_TEXT_BYTES, required=True)
    rig = select_target_rig(host, caller)
    with lock_across_stores(host, "memories"):
        existing = {memory["key"]: memory["value"] for memory in list_memories(host, rig=rig.full_name)}
        if key is None:
            key = _derive_memory_key(text, existing)
        with open_writer(host, rig, caller) as (writer, _):
            writer.remember(validate_text("key", key, _MAX_KEY_BYTES, required=True), text)
    return {
        "key": key,
        "value": text,
        "action": "updated" if key in existing else "remembered",
        "rig": rig.name,
        "context": rig.context,
    }


def delete_memory(host: Host, key: str, caller: Caller = Caller()) -> MemoryChange:
    """Delete a memory from the target rig, or raise NotFoundError."""
    rig = select_target_rig(host, caller)
    memories = {memory["key"]: memory for memory in list_memories(host, rig=rig.full_name)}
    if key not in memories:
        hint = suggest_spelling(key, memories) or "See `ab memories`."
        raise NotFoundError(f"{rig.full_name} has no memory `{key}`.", hint)
    with open_writer(host, rig, caller) as (writer, _):
        writer.remember(key, None)
    return {**memories[key], "action": "forgotten"}


def _derive_memory_key(text: str, existing: Mapping[str, str]) -> str:
    """Join the first words of `text`, and append a hash if a different memory has that key."""
    key = "-".join(re.findall(r"[^\W_]+", text.lower())[:8])[:48].strip("-")
    if key and existing.get(key, text) == text:
        return key
    return f"{key}-{compute_short_hash(text)[:6]}".lstrip("-")
