"""Tracks which servers are up and which one answers for a role, and detects deadlocks between roles.

Presences and turns are Postmaster leases. Every function runs in a mail store transaction, and uses the store's clock.
"""

from collections import deque
from typing import NamedTuple, TypedDict

from allbeads.protocols.mail import Timestamp
from allbeads_ask.dispatch import queue
from allbeads_ask.questions import ACTIVE_STATUSES, ANSWERING, CYCLE, FAILED, QUEUED, StoredQuestion
from allbeads_postmaster.api import (
    BaseLease,
    KeyValueTransaction,
    LeaseTable,
    format_timestamp,
    record_agent_activity,
    update_receipt,
)

PRESENCE_PREFIX = "ask/up/"
TURN_PREFIX = "ask/turn/"
_LAST_ACTIVE_PREFIX = "ask/active/"


class ServerDetails(TypedDict):
    """What a server reports about itself."""

    role: str
    pid: int
    machine: str
    stays: bool
    """Whether the server is persistent, that is, keeps running when its queue is empty."""
    since: str


class Presence(BaseLease, ServerDetails):
    """The lease that shows that a server is up. Its name is `ADDRESS/INSTALLATION_ID`."""

    token: str
    address: str
    place: str
    """The server's installation id."""


class Turn(BaseLease):
    """The lease under which a role answers one question at a time, across all machines. Its name is the address."""

    token: str
    question: str
    place: str
    """The server's installation id."""
    waits: dict[str, Timestamp]
    """The ids of the questions that the role is waiting for, each with the deadline of that wait."""


class ServerIdentity(NamedTuple):
    """Identifies a server process as the holder of leases."""

    address: str
    installation_id: str
    """A file lock allows only one server for each role in an installation."""
    token: str
    lease_seconds: float


def list_presences(transaction: KeyValueTransaction, address: str = "") -> list[Presence]:
    """Return the unexpired presences of one role's servers, or by default of all."""
    return _open_presences(transaction).list_unexpired(f"{address}/" if address else "")


def find_presence(transaction: KeyValueTransaction, address: str, installation_id: str) -> Presence | None:
    """Return the presence of a role's server in one installation, even if it has expired."""
    return _open_presences(transaction).get(f"{address}/{installation_id}")


def make_persistent(transaction: KeyValueTransaction, presence: Presence) -> None:
    """Tell a server to keep running when its queue is empty."""
    _open_presences(transaction).put(f"{presence['address']}/{presence['place']}", presence | {"stays": True})


def remove_presence(transaction: KeyValueTransaction, server: ServerIdentity) -> None:
    """Record that `server` is exiting."""
    _open_presences(transaction).delete(f"{server.address}/{server.installation_id}")


def register_presence(transaction: KeyValueTransaction, server: ServerIdentity, details: ServerDetails) -> None:
    """Create or replace the presence of `server`."""
    presences = _open_presences(transaction)
    presence: Presence = {
        **details,
        "address": server.address,
        "token": server.token,
        "place": server.installation_id,
        "until": presences.compute_expiry(server.lease_seconds),
    }
    presences.put(f"{server.address}/{server.installation_id}", presence)
    record_agent_activity(transaction, server.address, program="ask")


def renew_leases(transaction: KeyValueTransaction, server: ServerIdentity, details: ServerDetails) -> bool:
    """Extend the presence and the turn of `server`, and return whether it holds a turn."""
    presence = find_presence(transaction, server.address, server.installation_id)
    if presence and presence["stays"]:  # `ask up` may have set this
        details = details | {"stays": True}
    register_presence(transaction, server, details)
    return _open_turns(transaction).renew(server.address, server.token, server.lease_seconds) is not None


def get_last_active(transaction: KeyValueTransaction, address: str) -> str | None:
    """Return the time at which the role last ended a turn, if it ever did."""
    timestamp: str | None = transaction.get(_LAST_ACTIVE_PREFIX + address)
    return timestamp


def find_active_turn(transaction: KeyValueTransaction, address: str) -> Turn | None:
    """Return the role's unexpired turn, if it has one."""
    return _open_turns(transaction).get_unexpired(address)


def has_work(transaction: KeyValueTransaction, server: ServerIdentity) -> bool:
    """Return whether `recover_turn` or `claim_question` would do anything, without writing."""
    return _find_due_question(transaction, server.address) is not None and not _is_held_elsewhere(transaction, server)


def recover_turn(transaction: KeyValueTransaction, server: ServerIdentity) -> StoredQuestion | None:
    """End the turn of a server that died or stalled, and return its question after requeuing or abandoning it."""
    turns = _open_turns(transaction)
    turn = turns.get(server.address)
    if turn is None or _is_held_elsewhere(transaction, server):
        return None
    turns.delete(server.address)
    question = queue.get_question(transaction, turn["question"])
    if question["status"] != ANSWERING or question["to"] != server.address:
        return None
    reason = f"{server.address} stopped in the middle of its answer."
    return queue.retry_or_abandon(transaction, question, FAILED, reason, delay=0)


def claim_question(transaction: KeyValueTransaction, server: ServerIdentity) -> StoredQuestion | None:
    """Start a turn for the oldest due question, and return it. Return None if there is none, or a turn exists."""
    turns = _open_turns(transaction)
    if turns.get(server.address):
        return None
    question = _find_due_question(transaction, server.address)
    if question is None:
        return None
    turn = Turn(
        question=question["id"],
        token=server.token,
        place=server.installation_id,
        waits={},
        until=turns.compute_expiry(server.lease_seconds),
    )
    turns.put(server.address, turn)
    if question["message"]:
        update_receipt(transaction, server.address, question["message"], acknowledge=True)
    return queue.save_question(transaction, question | {"attempts": question["attempts"] + 1}, ANSWERING)


def release_turn(transaction: KeyValueTransaction, server: ServerIdentity) -> StoredQuestion | None:
    """End the turn of `server`, and return its question.

    None means that another server has taken over, so the caller must discard its answer.
    """
    turn = _open_turns(transaction).release(server.address, server.token)
    if turn is None:
        return None
    transaction.put(_LAST_ACTIVE_PREFIX + server.address, format_timestamp(transaction.now))
    return queue.get_question(transaction, turn["question"])


def register_wait(transaction: KeyValueTransaction, waiter: str, question_id: str, timeout: float) -> StoredQuestion:
    """Record that the turn of `waiter` waits for a question, and return the question.

    If that wait would deadlock, the question ends as `CYCLE` instead. Transactions are serialized, so only the wait
    that would close the cycle fails.
    """
    question = queue.get_question(transaction, question_id)
    turn = find_active_turn(transaction, waiter)
    if turn is None or question["status"] not in ACTIVE_STATUSES:
        return question
    if question["status"] == QUEUED and (path := _find_wait_path(transaction, question["to"], waiter)):
        reason = f"These roles wait for each other: {' -> '.join([waiter, *path])}."
        return queue.save_question(transaction, question, CYCLE, reason)
    waits = turn["waits"] | {question_id: transaction.now + timeout}
    _open_turns(transaction).put(waiter, turn | {"waits": waits})
    return question


def _find_wait_path(transaction: KeyValueTransaction, start: str, goal: str) -> list[str]:
    """Return the shortest path of addresses from `start` to `goal` in which each waits for the next, or []."""
    pending_paths = deque([[start]])
    visited = {start}
    while pending_paths:
        path = pending_paths.popleft()
        if path[-1] == goal:
            return path
        turn = find_active_turn(transaction, path[-1])
        if turn is None:
            continue
        for question_id, deadline in turn["waits"].items():
            question = queue.get_question(transaction, question_id)
            if deadline > transaction.now and question["status"] in ACTIVE_STATUSES and question["to"] not in visited:
                visited.add(question["to"])
                pending_paths.append([*path, question["to"]])
    return []


def _is_held_elsewhere(transaction: KeyValueTransaction, server: ServerIdentity) -> bool:
    """A turn from the same installation need not expire first, because its process has released the file lock."""
    turn = find_active_turn(transaction, server.address)
    return turn is not None and turn["place"] != server.installation_id


def _find_due_question(transaction: KeyValueTransaction, address: str) -> StoredQuestion | None:
    for question_id in queue.list_queued_ids(transaction, address):
        question = queue.get_question(transaction, question_id)
        if question["not_before"] <= transaction.now:
            return question
    return None


def _open_presences(transaction: KeyValueTransaction) -> LeaseTable[Presence]:
    return LeaseTable(transaction, PRESENCE_PREFIX)


def _open_turns(transaction: KeyValueTransaction) -> LeaseTable[Turn]:
    return LeaseTable(transaction, TURN_PREFIX)
