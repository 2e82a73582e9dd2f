"""The public interface of the ask plugin: its main use cases and their types. Other plugins import only this."""

lazy from allbeads_ask.dispatch.operations import ask_question, collect_answer, drop_question, retry_question
lazy from allbeads_ask.dispatch.role_addresses import RoleRef
lazy from allbeads_ask.dispatch.role_status import (
    RoleStatus,
    get_role_status,
    list_open_questions,
    list_recent_events,
    list_role_statuses,
)
lazy from allbeads_ask.history.events import Event
lazy from allbeads_ask.history.provenance import Trace, build_trace
lazy from allbeads_ask.polls.replay import ReplayResult, replay_snapshot
lazy from allbeads_ask.polls.votes import VoteResult, hold_vote
lazy from allbeads_ask.questions import QuestionResult
lazy from allbeads_ask.roles.project import AskProject
lazy from allbeads_ask.scaffold import InitResult, initialize_project
lazy from allbeads_ask.snapshots.diff import FileDiff, diff_snapshots
lazy from allbeads_ask.snapshots.restore import RestoreResult, restore_snapshot
lazy from allbeads_ask.snapshots.store import (
    DeletedSnapshot,
    Snapshot,
    create_branch,
    delete_snapshot,
    list_snapshots,
    save_snapshot,
)

__all__ = [
    "AskProject",
    "DeletedSnapshot",
    "Event",
    "FileDiff",
    "InitResult",
    "QuestionResult",
    "ReplayResult",
    "RestoreResult",
    "RoleRef",
    "RoleStatus",
    "Snapshot",
    "Trace",
    "VoteResult",
    "ask_question",
    "build_trace",
    "collect_answer",
    "create_branch",
    "delete_snapshot",
    "diff_snapshots",
    "drop_question",
    "get_role_status",
    "hold_vote",
    "initialize_project",
    "list_open_questions",
    "list_recent_events",
    "list_role_statuses",
    "list_snapshots",
    "replay_snapshot",
    "restore_snapshot",
    "retry_question",
    "save_snapshot",
]
