"""The three-way merge of fields and labels.

Each side is compared with its own baseline, so a lossy conversion never counts as an edit. Baselines hold fingerprints
of the values, not the values themselves.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple

from allbeads.model import BEAD_DEFAULTS, ISSUE_TYPES, STATUSES
from allbeads.protocols.sources import ItemFields
from allbeads.records import BeadRecord
from allbeads_mirror.state import Link, OutboxEntry

SCALAR_FIELDS = ("title", "description", "priority", "issue_type", "status")
TEXT_FIELDS = ("title", "description")
NEEDS_APPROVAL_LABEL = "needs-approval"
CONFLICT_LABEL = "sync-conflict"
_LOCAL_LABEL_PREFIXES = (NEEDS_APPROVAL_LABEL, CONFLICT_LABEL, "export:", "boss:", "sheriff:")
_VALID_VALUES: Mapping[str, Collection[object]] = frozendict(issue_type=ISSUE_TYPES, status=STATUSES, priority=range(5))
_SUPERSEDED_HISTORY_LENGTH = 8
_MAX_TITLE_BYTES = 500  # bd's limit
_MAX_CLOCK_SKEW = 300  # seconds
_UNKNOWN_FINGERPRINT = "\0unknown"

# Values by field name, for code that treats all fields alike.
type FieldValues = dict[str, object]


class MergeResult(NamedTuple):
    """The effect of a merge on the bead."""

    updates: FieldValues
    overwritten: FieldValues
    """The local edits that `updates` replaces."""


def compute_digest(*parts: object) -> str:
    """Return a hash of `parts` as 24 hexadecimal digits."""
    return sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:24]


def compute_fingerprint(value: object) -> str:
    """Return a short string that identifies `value`, ignoring line endings and surrounding whitespace."""
    text = str(value).replace("\r\n", "\n").strip()
    return text if len(text) < 16 and text.isascii() else compute_digest(text)


def compute_loose_fingerprint(field: str, value: object) -> str:
    """Return a fingerprint that is equal for two descriptions that differ only in their markup."""
    if field != "description":
        return compute_fingerprint(value)
    return compute_digest(*re.findall(r"(?<!\w)-\d+|[^\W_]+|=|(?<=\w )[<>](?= )", str(value)))


def compute_fingerprints(values: FieldValues) -> dict[str, str]:
    """Return the fingerprint of each of `values`."""
    return {field: compute_fingerprint(value) for field, value in values.items()}


def get_field(record: Mapping[str, object], field: str) -> object:
    """Return a field of a bead or an item, or bd's default if it is missing."""
    value = record.get(field)
    return BEAD_DEFAULTS.get(field, "") if value is None else value


def get_initial_values(record: Mapping[str, object], fields: Collection[str]) -> FieldValues:
    """Return the scalar `fields` with which to create a copy of `record`. It starts as open, and is updated later."""
    values = {field: get_field(record, field) for field in SCALAR_FIELDS if field in fields}
    if "status" in values:
        values["status"] = "open"
    return values


def get_updated_at(bead: BeadRecord) -> float:
    """Return the bead's `updated_at` as a Unix time, or 0 if it has none."""
    try:
        return datetime.fromisoformat(str(bead.get("updated_at"))).timestamp()
    except ValueError:
        return 0


def sanitize_text(text: str) -> str:
    """Remove NUL characters and replace lone surrogates, which a store rejects."""
    return text.replace("\0", "").encode(errors="replace").decode()


def sanitize_value(field: str, value: object) -> object:
    """Return the closest value that every store accepts for `field`."""
    if field == "title":
        title = " ".join(str(value).split()).encode(errors="replace")
        return title[:_MAX_TITLE_BYTES].decode(errors="ignore") or "Untitled"
    if field == "description":
        return sanitize_text(str(value))
    return value if value in _VALID_VALUES[field] else BEAD_DEFAULTS[field]


def build_outbox_entry(values: FieldValues, started_at: float, *, is_creation: bool = False) -> OutboxEntry:
    """Return the outbox entry for a write of `values`."""
    fingerprints = {
        field: (compute_fingerprint(values[field]), compute_loose_fingerprint(field, values[field]))
        for field in SCALAR_FIELDS
        if field in values
    }
    return OutboxEntry(is_creation, started_at, fingerprints)


def resolve_outbox(link: Link, remote: ItemFields) -> None:
    """Infer from `remote` whether a write that got no response was applied, and update the baselines to match."""
    entry = link.outbox
    if entry is None:
        return
    for field, (sent, sent_loose) in entry.fingerprints.items():
        value = get_field(remote, field)
        current = compute_fingerprint(value)
        is_unchanged = link.remote.fingerprints.get(field) == current
        # Trackers have fewer issue types than bd, so a new item may have another type than was sent.
        if compute_loose_fingerprint(field, value) == sent_loose or (entry.is_creation and field == "issue_type"):
            if not is_unchanged or current == sent:
                link.local.fingerprints[field] = sent
                link.remote.fingerprints[field] = current
        elif entry.is_creation or not is_unchanged:
            # The outcome is unknown, so make both sides count as edited.
            link.local.fingerprints[field] = link.remote.fingerprints[field] = _UNKNOWN_FINGERPRINT
    link.outbox = None


def initialize_baselines(link: Link, bead: BeadRecord, remote: ItemFields, fields: Collection[str]) -> None:
    """Create the missing baselines. Neither side is known to be newer, so a difference is only recorded."""
    for field in SCALAR_FIELDS:
        if field not in fields or field in link.local.fingerprints:
            continue
        local_value, remote_value = get_field(bead, field), get_field(remote, field)
        link.local.fingerprints[field] = compute_fingerprint(local_value)
        link.remote.fingerprints[field] = compute_fingerprint(remote_value)
        if field == "status" and local_value != "closed" and remote_value == "open":
            continue  # the tracker may have no finer status than open
        sanitized = sanitize_value(field, remote_value)
        if compute_loose_fingerprint(field, local_value) != compute_loose_fingerprint(field, sanitized):
            link.diverged_fields.add(field)


def merge_fields(
    link: Link, bead: BeadRecord, remote: ItemFields, fields: Collection[str], *, is_stale_bead: bool
) -> MergeResult:
    """Return the updates that `bead` needs, and advance the baselines as if they had been applied.

    The tracker wins a conflict. With `is_stale_bead`, it also wins over every apparent local edit.
    """
    result = MergeResult({}, {})
    for field in SCALAR_FIELDS:
        if field not in fields:
            continue
        local_value, remote_value = get_field(bead, field), get_field(remote, field)
        local_fingerprint, remote_fingerprint = compute_fingerprint(local_value), compute_fingerprint(remote_value)
        is_edited_locally = local_fingerprint != link.local.fingerprints[field]
        if remote_fingerprint == link.remote.fingerprints[field] and not (is_edited_locally and is_stale_bead):
            continue
        new_value = sanitize_value(field, remote_value)
        if local_fingerprint != compute_fingerprint(new_value):
            result.updates[field] = new_value
            history = link.superseded.get(field, [])[-_SUPERSEDED_HISTORY_LENGTH:]
            link.superseded[field] = [*history, local_fingerprint]
            if is_edited_locally or field in link.diverged_fields:
                result.overwritten[field] = local_value
        link.local.fingerprints[field] = compute_fingerprint(new_value)
        link.remote.fingerprints[field] = remote_fingerprint
        link.diverged_fields.discard(field)
    return result


def find_local_edits(link: Link, bead: BeadRecord, fields: Collection[str]) -> FieldValues:
    """Return the values of those of `fields` in which `bead` differs from its baseline."""
    baseline = link.local.fingerprints
    values = {field: get_field(bead, field) for field in SCALAR_FIELDS if field in fields and field in baseline}
    return {field: value for field, value in values.items() if compute_fingerprint(value) != baseline[field]}


def is_stale_copy(link: Link, bead: BeadRecord) -> bool:
    """Return whether `bead` is older than the version that was last synced, as after a change of branch.

    An old copy may have a new timestamp from a later edit, so text that reverts to a superseded value counts too.
    """
    seconds_behind = link.bead_updated_at - get_updated_at(bead)
    reverted_fields = {
        field
        for field, value in find_local_edits(link, bead, link.superseded).items()
        if compute_fingerprint(value) in link.superseded[field]
    }
    if seconds_behind > _MAX_CLOCK_SKEW or (reverted_fields and seconds_behind > 1):
        return True
    # Once the user has been shown the conflict, restoring the old text is deliberate.
    return not reverted_fields.isdisjoint(TEXT_FIELDS) and CONFLICT_LABEL not in (bead.get("labels") or ())


def get_synced_labels(record: BeadRecord | ItemFields, export_label: str) -> set[str]:
    """Return the labels of `record`, except those that only have a local meaning."""
    labels = record.get("labels") or ()
    return {label for label in labels if label != export_label and not label.startswith(_LOCAL_LABEL_PREFIXES)}


def intersect_labels(labels: Iterable[str], others: Iterable[str]) -> set[str]:
    """Return those of `labels` that are in `others`, ignoring case and separators, which a tracker may change."""
    normalized_others = set(map(_normalize_label, others))
    return {label for label in labels if _normalize_label(label) in normalized_others}


def _normalize_label(label: str) -> str:
    return re.sub(r"[\s_]", "-", label.lower())
