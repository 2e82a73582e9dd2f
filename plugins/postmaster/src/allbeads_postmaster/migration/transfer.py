"""Moves mail: seal the source, merge its entries into the target in one transaction, verify, and update the config.

Every step is idempotent, so running an interrupted move again completes it. The source keeps its entries.
"""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing
from functools import partial
from typing import NamedTuple, TypedDict, final

from allbeads.config.editor import ConfigDocument, edit_config, ensure_table, preview_config
from allbeads.config.settings import build_settings
from allbeads.config.validation import validate_config
from allbeads.errors import AbError, ConfigError, HeldError, UsageError
from allbeads.files import file_lock, private_folder
from allbeads.host import Host
from allbeads.model import Context
from allbeads.protocols.mail import Changes, Entries, MailCarrier, MailStore
from allbeads_postmaster.caller_session import CallerSession
from allbeads_postmaster.machine import get_machine_name
from allbeads_postmaster.mail.delivery import MESSAGE_PREFIX
from allbeads_postmaster.migration.store_merge import (
    DecodedEntries,
    StoreMerge,
    get_message_origin,
    index_messages_by_origin,
)
from allbeads_postmaster.storage.pool import LOCAL_URL, get_mail_backend
from allbeads_postmaster.storage.seal import SEAL_KEY, Seal, read_seal, require_unsealed
from allbeads_postmaster.storage.transactions import HEALTH_KEY, MAX_KEY, REVISION_KEY, build_sequence_key, encode_value

_IMPORTED_PREFIX = "arrived/"
"""Followed by the id of a seal, it records that the sealed store's entries have been imported."""
_MIN_CLOCK_OFFSET = 1
"""A smaller difference, in seconds, may be only the latency of reading the two clocks."""
_VERIFIED_FIELDS = ("from", "to", "cc", "bcc", "subject", "body")

_Source = TypedDict("_Source", {"from": str})


@final
class MoveResult(_Source):
    """The URLs of a move, and what it imported."""

    context: str
    to: str
    entries: int
    messages: int
    renumbered: dict[str, int]
    """The new id of each message whose id changed."""
    outranked: list[str]
    """The keys for which the target kept its own value."""
    clock_gap: float


@final
class ReopenResult(TypedDict):
    """`reopened` is false if the store was not sealed."""

    context: str
    url: str
    reopened: bool


class _Snapshot(NamedTuple):
    """The sealed source's entries, and the target's clock minus the source's."""

    seal: Seal
    entries: DecodedEntries
    clock_offset: float


def migrate_mail_store(
    host: Host, context_name: str, mail_settings: Mapping[str, object], *, force: bool = False
) -> MoveResult:
    """Move a context's mail to the store that `mail_settings`, its new `mail` table, describes.

    `force` accepts a server that may lose writes.
    """
    CallerSession(host).require_human("move mail")
    url = str(mail_settings["url"])
    if "@" in url:
        raise UsageError("The URL holds a user or a password.", "Leave them out, and use --user and --token-env.")
    with _lock_moves(host):
        host.reload()
        old_context = host.context(context_name)
        is_shared = get_mail_backend(host, old_context).is_shared
        update_config = partial(_update_mail_table, old_context, mail_settings, is_shared)
        new_host = host.derive()
        new_host.settings = build_settings(host, *validate_config(host, preview_config(host, update_config)))
        new_context = new_host.context(context_name)
        new_url = _get_url(new_context)
        if new_url.lower() != url.strip().lower():
            message = f"A variable sets the mail's `url` for `{old_context.name}`."
            raise ConfigError(message, "Unset it, then move again.")
        if new_url == _get_url(old_context):  # the config was edited by hand, so the local mail has not been moved
            old_context = old_context._replace(settings={"mail": {"url": LOCAL_URL}})
        merge, clock_offset = None, 0.0
        with _open_store(host, old_context) as source, _open_store(new_host, new_context) as target:
            if new_url.startswith(LOCAL_URL) and _get_url(old_context).startswith(LOCAL_URL):
                source.read(partial(require_unsealed, context=old_context.name))
            else:
                _check_durability(new_host, new_context, force)
                with host.screen.progress("Moving mail", 0):
                    merge, clock_offset = _transfer_entries(host, source, target, new_context)
        edit_config(host, update_config)
    changes, message_ids = (merge.changes, merge.message_ids) if merge else ({}, {})
    return {
        "context": old_context.name,
        "from": _get_url(old_context),
        "to": new_url,
        "entries": len(changes),
        "messages": sum(key.startswith(MESSAGE_PREFIX) for key in changes),
        "renumbered": {str(old_id): new_id for old_id, new_id in message_ids.items() if old_id != new_id},
        "outranked": merge.conflicting_keys if merge else [],
        "clock_gap": round(clock_offset, 1) or 0,
    }


def reopen_mail_store(host: Host, context_name: str) -> ReopenResult:
    """Remove the seal from the store that the config names."""
    CallerSession(host).require_human("reopen a mail store")
    context = host.context(context_name)
    with _lock_moves(host), _open_store(host, context) as store:
        return {"context": context.name, "url": _get_url(context), "reopened": store.write(_remove_seal)}


def _transfer_entries(
    host: Host, source: MailStore, target: MailStore, new_context: Context
) -> tuple[StoreMerge | None, float]:
    """Return the merge, or None if there was nothing to import, and the clock offset."""
    # Everything that can be checked is checked before the seal locks anyone out.
    # A broken carrier stops the move, since its plugin's entries would refer to the wrong messages.
    carriers = host.plugins.collect_strict("ab_mail_carriers")
    new_seal: Seal = {"id": os.urandom(16).hex(), "to": _get_url(new_context), "machine": get_machine_name(host)}
    _require_usable_target(source, target, new_context)
    seal = source.write(partial(_ensure_seal, new_seal))
    if target.read(read_seal) == seal:  # both URLs name the same store
        source.write(_remove_seal)
        return None, 0
    source_time = source.read(lambda entries: entries.now)
    offset = target.read(lambda entries: entries.now) - source_time
    snapshot = _Snapshot(seal, source.read(_load_entries), offset if abs(offset) > _MIN_CLOCK_OFFSET else 0)
    try:
        merge = target.write(partial(_import_entries, snapshot, new_context.name, carriers))
    except HeldError as error:
        if seal == new_seal:
            source.write(_remove_seal)
        else:
            error.hint += " To release the one here, first run `ab mail move --reopen`."
        raise
    _verify_import(snapshot, target.read(_load_entries), merge, _get_url(new_context))
    return merge, snapshot.clock_offset


def _require_usable_target(source: MailStore, target: MailStore, new_context: Context) -> None:
    """The target must be writable. It may be sealed only by this move, or by an earlier move to the source."""
    if target_seal := target.read(read_seal):
        is_this_move = target_seal == source.read(read_seal) and target_seal["to"] == _get_url(new_context)
        if not (is_this_move or source.read(lambda entries: entries.get(_IMPORTED_PREFIX + target_seal["id"]))):
            target.read(partial(require_unsealed, context=new_context.name))
    target.write(lambda entries: (None, {HEALTH_KEY: None}))


def _import_entries(
    snapshot: _Snapshot, context_name: str, carriers: Sequence[MailCarrier], target: Entries
) -> tuple[StoreMerge | None, Changes]:
    target_seal = read_seal(target)
    marker_key = _IMPORTED_PREFIX + snapshot.seal["id"]
    deletions: dict[str, None] = {}
    target_entries: DecodedEntries = {}
    if target_seal and _IMPORTED_PREFIX + target_seal["id"] in snapshot.entries:
        # The target's entries were moved to the source earlier, so the snapshot supersedes them.
        deletions = dict.fromkeys(key for key, _ in target.scan("", MAX_KEY))
    else:
        require_unsealed(target, context_name)
        if target.get(marker_key):
            return None, {}
        target_entries = _load_entries(target)
    merge = StoreMerge(snapshot.entries, target_entries, target.now, snapshot.clock_offset).merge_entries(carriers)
    merge.changes[marker_key] = True
    return merge, deletions | {key: encode_value(value) for key, value in merge.changes.items()}


def _verify_import(snapshot: _Snapshot, target_entries: DecodedEntries, merge: StoreMerge | None, url: str) -> None:
    """Require every message and receipt in the target, and all other changes unless it has been written to since."""
    target_messages: DecodedEntries = index_messages_by_origin(target_entries)
    copies = {
        message["id"]: target_messages.get(get_message_origin(message))
        for key, message in snapshot.entries.items()
        if key.startswith(MESSAGE_PREFIX)
    }

    def is_imported(key: str) -> bool:
        original = snapshot.entries[key]
        if not (copy := copies.get(original["id"])):
            return False
        if key.startswith(MESSAGE_PREFIX):
            return all(copy[field] == original[field] for field in _VERIFIED_FIELDS)
        return build_sequence_key(key.rpartition("/")[0] + "/", copy["id"]) in target_entries

    missing = [key for key in snapshot.entries if key.startswith((MESSAGE_PREFIX, "inbox/")) and not is_imported(key)]
    if merge and target_entries.get(REVISION_KEY) == merge.changes.get(REVISION_KEY, merge.there.get(REVISION_KEY)):
        missing += [key for key in merge.changes if key not in target_entries and key not in missing]
    if missing:
        message = f"{url} lacks {len(missing)} of the entries that were moved, such as {missing[0]}."
        raise AbError(message, "The old store still has everything. `ab mail move --reopen` puts it back in use.")


def _load_entries(entries: Entries) -> DecodedEntries:
    return {key: json.loads(text) for key, text in entries.scan("", MAX_KEY) if key not in (SEAL_KEY, HEALTH_KEY)}


def _ensure_seal(new_seal: Seal, entries: Entries) -> tuple[Seal, Changes]:
    if existing := read_seal(entries):
        return existing, {}
    return new_seal, {SEAL_KEY: encode_value(new_seal)}


def _remove_seal(entries: Entries) -> tuple[bool, Changes]:
    return read_seal(entries) is not None, {SEAL_KEY: None}


def _check_durability(host: Host, context: Context, force: bool) -> None:
    for finding in get_mail_backend(host, context).examine(context):
        if finding.status == "error" and not force:
            raise AbError(finding.message, f"{finding.fix} To move there as it is, add --force.")
        if finding.status != "ok":
            host.screen.warn(f"{finding.message} {finding.fix}")


def _update_mail_table(
    old_context: Context, mail_settings: Mapping[str, object], is_shared: bool, document: ConfigDocument
) -> None:
    """Apply `mail_settings`. Leaving a server drops its table, so that its credentials never go to another."""
    context_table = ensure_table(document, ["contexts", old_context.name])
    is_leaving_server = is_shared and mail_settings["url"] != _get_url(old_context)
    retained = {} if is_leaving_server else dict(context_table.get("mail", {}))
    if "token_env" in mail_settings or "token_command" in mail_settings:
        retained = {key: value for key, value in retained.items() if not key.startswith("token_")}
    context_table["mail"] = {**retained, **mail_settings}


def _lock_moves(host: Host) -> AbstractContextManager[object]:
    return file_lock(os.path.join(private_folder(host.paths.state), "mail-move.lock"), timeout=5)


def _open_store(host: Host, context: Context) -> closing[MailStore]:
    return closing(get_mail_backend(host, context).open(context))


def _get_url(context: Context) -> str:
    return str(context.settings["mail"]["url"])
