"""Writes to a Dolt store through bd commands."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import cast
lazy from tempfile import NamedTemporaryFile
lazy from uuid import uuid4

from allbeads.errors import AbError, HeldError, NotFoundError, StoreError
from allbeads.model import JsonValue
from allbeads.protocols.writing import Author, Change
from allbeads_storage.dolt.bd import BdSession
lazy from allbeads.records import BeadFields, BeadRecord, CommentRecord

_FLAGS_BY_FIELD = frozendict(
    title="title",
    status="status",
    priority="priority",
    issue_type="type",
    assignee="assignee",
    design="design",
    acceptance_criteria="acceptance",
    notes="notes",
    external_ref="external-ref",
    estimated_minutes="estimate",
    defer_until="defer",
    due_at="due",
)


class DoltWriter:
    """A `Writer` and `Loader` that runs bd.

    Values are passed as `--flag=value` and operands after `--`, so that bd never parses a user's text as a flag.
    Each command names one id, since with several bd succeeds if any one does.
    """

    def __init__(self, session: BdSession, author: Author, timeout: float) -> None:
        self._session = session
        self._author = author
        self._timeout = timeout

    def start(self, prefix: str) -> None:
        """Always raise StoreError, since the store already exists."""
        raise StoreError("This repository already has a Dolt store.", "Leave out --init.")

    def create(self, fields: BeadFields, parent: str | None, edges: Sequence[tuple[str, str]]) -> BeadRecord:
        """Create a bead. If one of its edges fails, delete it again, since it would look ready."""
        # Without --repo, bd may route the bead to another repository.
        flags = [*_build_field_flags(fields), *_build_label_flags("labels", fields.get("labels", ())), "--repo=."]
        if bead_id := fields.get("id"):
            flags += [f"--id={bead_id}", "--force"]
        if parent:
            flags += [f"--parent={parent}", "--no-inherit-labels"]
        bead = self._run_for_bead("create", *flags, stdin=fields.get("description"))
        try:
            for edge_type, target in edges:
                self.add_edge(bead["id"], target, edge_type)
        except AbError:
            with suppress(AbError):
                self.delete(bead["id"], "")
            raise
        return {**fields, **bead}

    def adopt(self, fields: BeadRecord, edges: Sequence[tuple[str, str]]) -> None:
        """Create a bead with the given id unless it exists, in which case `bd create` would overwrite it."""
        try:
            self._fetch_bead(fields["id"])
        except (StoreError, NotFoundError) as error:
            if isinstance(error, StoreError) and "no issue" not in error.message:
                raise
            self.create(fields, None, edges)

    def load(self, beads: Sequence[BeadRecord]) -> list[BeadRecord]:
        """Import the beads that do not exist yet, and return those that were added."""
        existing_ids = self._fetch_ids()  # `bd import` would overwrite these
        new_beads = [_build_import_record(bead) for bead in beads if bead["id"] not in existing_ids]
        try:
            with NamedTemporaryFile("w", suffix=".jsonl") as file:
                file.writelines(json.dumps(bead) + "\n" for bead in new_beads)
                file.flush()
                self._session.reset_deadline(self._timeout)
                self._session.run_command(f"--actor={self._author.name}", "import", file.name)
        except StoreError:  # bd 0.56 to 0.60 cannot import, and one invalid bead fails the whole import
            existing_ids = self._fetch_ids()
            return [bead for bead in new_beads if bead["id"] in existing_ids]
        return new_beads

    def update(self, bead_id: str, change: Change) -> BeadRecord:
        """Apply `change` with `bd update`, followed by `bd close` if it closes the bead."""
        bead = self._fetch_bead(bead_id)
        change.check(bead, self._author)
        fields = dict(change.fields)
        is_closing = fields.get("status") == "closed"
        if is_closing:
            del fields["status"]
        flags = _build_field_flags(fields)
        flags += _build_label_flags("add-label", change.add_labels)
        flags += _build_label_flags("remove-label", change.remove_labels)
        if change.append_notes:
            flags.append(f"--append-notes={change.append_notes}")
        if "description" in fields:
            flags.append("--allow-empty-description")
        if change.claim != "no":
            # bd 0.62 refuses to claim an assigned bead, even for its assignee.
            flags.append("--status=in_progress" if bead.get("assignee") else "--claim")
        if flags:
            bead = self._run_update(bead_id, flags, str(fields.get("description") or ""))
        if is_closing and bead["status"] != "closed":
            close_flags = [f"--reason={fields.get('close_reason') or 'Closed'}"]
            if change.force:
                close_flags.append("--force")
            bead = self._run_for_bead("close", *close_flags, "--", bead_id)
        # `bd show` lists whole beads under these keys, which is not the stored form.
        return cast(
            "BeadRecord", {key: value for key, value in bead.items() if key not in ("dependencies", "dependents")}
        )

    def delete(self, bead_id: str, reason: str) -> None:
        """Delete a bead. bd does not store the reason."""
        self._run_bd("delete", "--force", "--", self._fetch_bead(bead_id)["id"])

    def add_edge(self, bead_id: str, target: str, kind: str) -> None:
        """Add an edge of type `kind`."""
        self._run_bd("dep", "add", f"--type={kind}", "--", bead_id, target)

    def remove_edge(self, bead_id: str, target: str) -> None:
        """Remove the edge to `target`."""
        self._run_bd("dep", "remove", "--", bead_id, target)

    def comment(self, bead_id: str, text: str) -> CommentRecord:
        """Add a comment, and return it."""
        return cast("CommentRecord", _extract_object(self._run_bd("comments", "add", "--", bead_id, text)))

    def remember(self, key: str, value: str | None) -> None:
        """Set a memory, or delete it if `value` is None."""
        if value is None:
            self._run_bd("forget", "--", key)
        else:
            self._run_bd("remember", f"--key={key}", "--", value)

    def _fetch_ids(self) -> set[str]:
        self._session.reset_deadline(self._timeout)
        lines = self._session.run_command("--readonly", "export").splitlines()
        return {json.loads(line).get("id") for line in lines if line}

    def _fetch_bead(self, bead_id: str) -> BeadRecord:
        bead = self._run_for_bead("show", "--", bead_id)
        if bead["id"] != bead_id:  # bd also matches a partial id
            raise NotFoundError(f"There is no bead `{bead_id}`.", "It was just deleted.")
        return bead

    def _run_update(self, bead_id: str, flags: Sequence[str], description: str) -> BeadRecord:
        try:
            return self._run_for_bead("update", *flags, "--", bead_id, stdin=description)
        except StoreError as error:
            if "already claimed" not in error.message:
                raise
            hint = "`ab ready --claim` takes the next one."
            raise HeldError(f"{bead_id} was just claimed through bd.", hint) from None

    def _run_for_bead(self, *args: str, stdin: str | None = None) -> BeadRecord:
        return cast("BeadRecord", _extract_object(self._run_bd(*args, stdin=stdin)))

    def _run_bd(self, *args: str, stdin: str | None = None) -> JsonValue:
        self._session.reset_deadline(self._timeout)  # one session can run many commands
        return self._session.run_json_command(f"--actor={self._author.name}", *args, stdin=(stdin or "").encode())


def _build_import_record(bead: BeadRecord) -> BeadRecord:
    """Return `bead` with the timestamps and comment ids that `bd import` needs, and without its edges."""
    now = time.time()
    comments = bead.get("comments") or []
    # bd sorts comments by their timestamp, which has a resolution of one second.
    import_comments = [
        {
            "id": str(uuid4()),
            "issue_id": bead["id"],
            "created_at": _format_timestamp(now - len(comments) + index),
            **comment,
        }
        for index, comment in enumerate(comments)
    ]
    timestamp = _format_timestamp(now)
    record = {"status": "open", "created_at": timestamp, **bead, "updated_at": timestamp, "comments": import_comments}
    record.pop("dependencies", None)
    if record["status"] == "closed":
        record["closed_at"] = timestamp
    return cast("BeadRecord", record)


def _format_timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _build_field_flags(fields: Mapping[str, object]) -> list[str]:
    """Return the flags that set `fields`. The description must be passed on stdin."""
    flags = []
    for field, value in fields.items():
        if field == "metadata":
            flags.append(f"--metadata={json.dumps(value)}")
        elif field in _FLAGS_BY_FIELD:
            flags.append(f"--{_FLAGS_BY_FIELD[field]}={'' if value is None else value}")
    if "description" in fields:
        flags.append("--body-file=-")
    return flags


def _build_label_flags(flag: str, labels: Iterable[str]) -> list[str]:
    """Quote each label, since bd parses the value as CSV."""
    escaped_labels = [label.replace('"', '""') for label in labels]
    return [f'--{flag}="{label}"' for label in escaped_labels]


def _extract_object(output: JsonValue) -> Mapping[str, JsonValue]:
    """Return the bead or comment that bd printed, alone or as the first item of an array."""
    value = output[0] if isinstance(output, list) and output else output
    if not isinstance(value, dict) or "id" not in value:
        raise StoreError(f"bd gave an unexpected answer: {str(output)[:200]}", "Check the bead with `bd show`.")
    value.pop("schema_version", None)
    return value
