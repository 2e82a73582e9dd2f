"""Mirrors a role's mail into its inbox/, its outbox/ and the event log. No question is ever read from these files."""

import os
from collections.abc import Mapping
from contextlib import suppress

from allbeads.errors import AbError, NotFoundError
from allbeads.files import replace_file
from allbeads.state import JsonFormat
from allbeads_ask.dispatch.role_addresses import RoleRef
from allbeads_ask.history.events import Event, EventType, append_event
from allbeads_ask.questions import ABANDONED_STATUSES, ANSWERED, DROPPED, StoredQuestion
from allbeads_ask.roles.project import AskProject
from allbeads_ask.roles.role import find_role_directory, list_roles

_FORMAT = JsonFormat(1, indent=2)


def log_event(project: AskProject, event_type: EventType, fields: Event) -> None:
    """Append an event, unless the rig is untrusted or has no roles on this machine."""
    if project.rig.trust != "untrusted" and list_roles(project):
        append_event(project, event_type, fields)


def log_if_abandoned(project: AskProject, question: StoredQuestion) -> None:
    """Log a `failure` event if `question` ended without an answer."""
    if question["status"] in ABANDONED_STATUSES:
        fields: Event = {
            "id": question["id"],
            "from": question["from"],
            "to": question["to"],
            "status": question["status"],
            "reason": question["reason"],
        }
        log_event(project, "failure", fields)


def sync_mailbox(role: RoleRef, question: StoredQuestion) -> None:
    """Update the role's files for `question`, which stays in the inbox until it is answered, forwarded or dropped."""
    project = role.project
    if project.rig.trust == "untrusted":
        return
    file_name = f"{os.path.basename(question['id'])}.json"
    try:
        directory = find_role_directory(project, role.name)
        inbox_path = os.path.join(directory, "inbox", file_name)
        outbox_path = os.path.join(directory, "outbox", file_name)
        project.reject_symlinks(inbox_path)
        project.reject_symlinks(outbox_path)
        _write_files(role, question, inbox_path, outbox_path)
    except NotFoundError:
        return  # the role exists only on another machine
    except (AbError, OSError) as error:
        project.host.screen.warn(f"Could not copy {question['id']} to the inbox or outbox of {role.name}: {error}")


def _write_files(role: RoleRef, question: StoredQuestion, inbox_path: str, outbox_path: str) -> None:
    if question["status"] == ANSWERED:
        answer = {
            "from": question["answered_by"],
            "to": question["from"],
            "timestamp": question["ended_at"],
            "answer": question["answer"],
            "rationale": question["rationale"],
            "refs": question["refs"],
            "followup": question["followup"],
            "actions": question["actions"],
        }
        _write_message(outbox_path, question["id"], "answer", answer)
    elif question["to"] != role.address:
        escalation = {"from": role.address, "to": question["to"], "body": question["body"]}
        _write_message(outbox_path, question["id"], "escalation", escalation)
    elif question["status"] != DROPPED:
        request = {
            "from": question["from"],
            "to": question["to"],
            "timestamp": question["asked_at"],
            "body": question["body"],
        }
        _write_message(inbox_path, question["id"], "question", request)
    # The role's server may have written the answer before the asker wrote the question.
    if question["status"] == DROPPED or os.path.exists(outbox_path):
        with suppress(FileNotFoundError):
            os.unlink(inbox_path)


def _write_message(path: str, question_id: str, message_type: str, fields: Mapping[str, object]) -> None:
    text = _FORMAT.encode({"id": question_id, "type": message_type, **fields})
    os.makedirs(os.path.dirname(path), exist_ok=True)
    replace_file(path, f"{text}\n".encode(), durable=False)
