"""The Kanban tab's changes to beads, with the dialogs that collect their input."""

import csv
from collections.abc import Callable, Sequence
from functools import partial

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.model import ISSUE_TYPES, Rig
from allbeads.protocols.writing import Change
from allbeads.records import BeadFields, BeadRecord, FederatedBeadRecord
from allbeads_federation.api import NO_RIGS_MESSAGE, Caller, add_comment, close_bead, create_bead, get_bead, update_bead
from allbeads_views.board.cards import COLUMN_HEADINGS, COLUMN_STATUSES, Card
from allbeads_views.board.status_change import change_status
from allbeads_views.dashboard.base_app import BaseDashboard
from allbeads_views.dashboard.dialogs import Choice, Confirm, Field, Form, Prompt

_TARGET_STATUSES = (*COLUMN_STATUSES, "deferred")
_TARGET_LABELS = (*COLUMN_HEADINGS, "Backlog, deferred")
_TEXT_FIELDS = ("title", "description", "issue_type", "assignee")


async def prompt_create(
    dashboard: BaseDashboard,
    rigs: Sequence[Rig],
    selected_card: Card | None,
    on_created: Callable[[FederatedBeadRecord], None],
) -> None:
    """Open the form for a new bead. Its rig defaults to that of `selected_card`, or the first to match the filter."""
    if not rigs:
        dashboard.notify_text(NO_RIGS_MESSAGE, "error")
        return

    def save_bead(host: Host, values: dict[str, str]) -> str:
        fields = {name: values[name] for name in _TEXT_FIELDS} | {"priority": _parse_priority(values["priority"])}
        bead = create_bead(host, fields, labels=_parse_labels(values["labels"]), caller=Caller(rig=values["rig"]))
        on_created(bead)
        return f"Created {bead['id']} in @{values['rig']}."

    if selected_card:
        default_rig = f"{selected_card['context']}/{selected_card['rig']}"
    else:
        matching_rigs = [rig for rig in rigs if dashboard.current_filter.matches_location(rig.context, rig.name)]
        default_rig = (matching_rigs or rigs)[0].full_name
    form_fields = _build_form_fields({"priority": 2, "issue_type": "task"})
    form_fields.insert(1, Field("rig", "Rig", default_rig, [rig.full_name for rig in rigs]))
    await dashboard.push_screen(Form("New bead", form_fields, verb="Create", save=save_bead))


async def prompt_edit(dashboard: BaseDashboard, uri: str, cached_bead: BeadRecord | None) -> None:
    """Open the edit form. With `cached_bead` it opens without a query, so that it receives type-ahead."""

    def build_form(bead: BeadRecord) -> Form:
        return Form(f"Edit {uri}", _build_form_fields(bead), save=partial(_save_edits, uri, bead))

    if cached_bead:
        await dashboard.push_screen(build_form(cached_bead))
    else:
        dashboard.start_read(partial(get_bead, ref=uri), lambda bead: dashboard.push_screen(build_form(bead)))


def claim_bead(dashboard: BaseDashboard, uri: str) -> None:
    """Claim the bead for the user."""
    dashboard.start_write(
        lambda host: update_bead(host, uri, Change(claim="repeatable")),
        lambda bead: f"Claimed {bead['id']} for {bead['assignee']}.",
    )


async def prompt_move(dashboard: BaseDashboard, uri: str) -> None:
    """Prompt for a column, and move the bead there."""

    async def move_to_choice(index: int | None) -> None:
        if index is not None:
            await move_bead(dashboard, uri, _TARGET_STATUSES[index])

    await dashboard.push_screen(Choice(f"Move {uri} to", _TARGET_LABELS), move_to_choice)


async def move_bead(dashboard: BaseDashboard, uri: str, status: str) -> None:
    """Set the bead's status. For "closed", prompt for a reason first."""
    if status == "closed":
        await prompt_close(dashboard, uri)
    else:
        dashboard.start_write(partial(change_status, ref=uri, status=status), str)


async def prompt_close(dashboard: BaseDashboard, uri: str) -> None:
    """Prompt for a reason, and close the bead. If only `--force` would close it, ask for confirmation."""

    def start_close(reason: str | None, *, force: bool = False) -> None:
        if reason is not None:
            operation = partial(close_bead, ref=uri, reason=reason, force=force)
            dashboard.start_write(operation, lambda bead: f"Closed {bead['id']}.", partial(confirm_force, reason))

    def confirm_force(reason: str, error: AbError) -> None:
        if not error.details.get("can_force"):
            raise error
        dialog = Confirm("Close it anyway?", error.message, verb="Close it")
        dashboard.push_screen(dialog, lambda confirmed: start_close(reason, force=True) if confirmed else None)

    await dashboard.push_screen(Prompt(f"Close {uri}", placeholder="Reason (optional)"), start_close)


async def prompt_comment(dashboard: BaseDashboard, uri: str) -> None:
    """Open the form for a new comment."""

    def save_comment(host: Host, values: dict[str, str]) -> str:
        add_comment(host, uri, values["text"])
        return "Added the comment."

    field = Field("text", "Comment", lines=8, required=True)
    await dashboard.push_screen(Form(f"Comment on {uri}", [field], verb="Add", save=save_comment))


def _build_form_fields(bead: BeadFields) -> list[Field]:
    labels = ", ".join(map(_quote_label, bead.get("labels") or ()))
    return [
        Field("title", "Title", bead.get("title") or "", required=True),
        Field("priority", "Priority", f"P{bead['priority']}", [f"P{priority}" for priority in range(5)]),
        Field("issue_type", "Type", bead["issue_type"], ISSUE_TYPES),
        Field("labels", "Labels", labels, placeholder="separated by commas"),
        Field("assignee", "Assignee", bead.get("assignee") or ""),
        Field("description", "Description", bead.get("description") or "", lines=9, placeholder="Markdown"),
    ]


def _quote_label(label: str) -> str:
    """Quote `label` as a CSV field, if it needs that."""
    if set(label).isdisjoint(',"\r\n'):
        return label
    return '"' + label.replace('"', '""') + '"'


def _parse_labels(text: str) -> list[str]:
    [cells] = csv.reader([text], skipinitialspace=True)
    return [cell.strip() for cell in cells if cell.strip()]


def _parse_priority(text: str) -> int:
    return int(text.removeprefix("P"))


def _save_edits(uri: str, bead: BeadRecord, host: Host, values: dict[str, str]) -> str:
    """Write only the edited fields. This fails if someone else changed one of those texts while the form was open."""
    original = {field.name: field.value for field in _build_form_fields(bead)}
    edited_names = {name for name in original if values[name] != original[name]}
    if not edited_names:
        return "Nothing was changed."
    fields: dict[str, str | int] = {name: values[name] for name in _TEXT_FIELDS if name in edited_names}
    expected = {name: original[name] for name in fields if name != "issue_type"}
    if "priority" in edited_names:
        fields["priority"] = _parse_priority(values["priority"])
    old_labels = _parse_labels(original["labels"])
    new_labels = _parse_labels(values["labels"])
    added_labels = [label for label in new_labels if label not in old_labels]
    removed_labels = [label for label in old_labels if label not in new_labels]
    update_bead(host, uri, Change(fields, added_labels, removed_labels, expected=expected))
    return f"Saved {bead['id']}."
