"""Taking locks from their holders, which needs the user's approval and is announced by mail."""

from collections.abc import Sequence

from allbeads_postmaster.caller_session import HUMAN_ADDRESS
from allbeads_postmaster.locks.table import LockTable, group_by_holder
from allbeads_postmaster.mail.delivery import deliver_message, load_open_requests
from allbeads_postmaster.storage.transactions import KeyValueTransaction, format_timestamp
lazy from allbeads_postmaster.records import LockRequest, StealRequest, StoredLock, StoredMessage

_MAX_LISTED_PATHS = 3


def send_steal_request(
    transaction: KeyValueTransaction, table: LockTable, requests: list[LockRequest], ttl: float
) -> int:
    """Ask the user to break the locks that block `requests`, and return the message's id.

    If an equivalent request is open, return its id instead.
    """
    requester = requests[0]["holder"]
    locks = table.find_blocking_locks(requests)
    lock_ids = sorted(lock["id"] for lock in locks)
    steal: StealRequest = {"rig": table.rig, "wishes": requests, "ttl": ttl, "locks": lock_ids}
    for message in load_open_requests(transaction):
        if message["from"] == requester and "steal" in message and _are_equivalent(message["steal"], steal):
            return message["id"]
    lock_lines = dict.fromkeys(
        f"{lock['path']}: held by {lock['holder']} until {format_timestamp(lock['expires'])}. {lock['reason']}".strip()
        for lock in locks
    )
    body = "\n".join([*lock_lines, f"{requester} says: {requests[0]['reason'] or 'nothing'}"])
    subject = f"May {requester} take {_format_paths(requests)}, which ends the lock on {_format_paths(locks)}?"
    message = deliver_message(
        transaction, requester, [HUMAN_ADDRESS], subject, body, type="REQUEST", importance="high", steal=steal
    )
    return message["id"]


def grant_steal_request(transaction: KeyValueTransaction, request: StoredMessage) -> str:
    """Transfer the locks, and return a sentence with the outcome. Only locks that the user was shown are broken."""
    steal, requester = request["steal"], request["from"]
    table = LockTable(transaction, steal["rig"])
    locks = table.find_blocking_locks(steal["wishes"])
    for lock in locks:
        if lock["id"] not in steal["locks"]:
            return f"Nothing was taken, as {lock['holder']} has locked {lock['path']} since. Ask again."
    revoke_locks(transaction, table, locks, f"The user gave it to {requester}.")
    granted = table.grant_requests(steal["wishes"], steal["ttl"])
    table.save_change("locked", requester, granted)
    paths = _format_paths(granted)
    body = f"It is yours until {format_timestamp(granted[0]['expires'])}."
    deliver_message(
        transaction, HUMAN_ADDRESS, [requester], f"You hold {paths}", body, type="LOCK", thread=request["thread"]
    )
    return f"You now hold {paths}."


def revoke_locks(transaction: KeyValueTransaction, table: LockTable, locks: Sequence[StoredLock], reason: str) -> None:
    """Remove the locks, and send each agent that held one a critical UNLOCK message."""
    table.remove_locks(locks)
    for holder, holder_locks in group_by_holder(locks).items():
        table.save_change("unlocked", holder, holder_locks)
        if holder != HUMAN_ADDRESS:
            subject = f"You no longer hold {_format_paths(holder_locks)}"
            body = f"Stop changing it. {reason}".strip()
            deliver_message(transaction, HUMAN_ADDRESS, [holder], subject, body, type="UNLOCK", critical=True)


def _are_equivalent(first: StealRequest, second: StealRequest) -> bool:
    def list_terms(steal: StealRequest) -> list[tuple[str, bool]]:
        return [(request["pattern"], request["exclusive"]) for request in steal["wishes"]]

    return first["locks"] == second["locks"] and list_terms(first) == list_terms(second)


def _format_paths(locks: Sequence[LockRequest]) -> str:
    listed = ", ".join(lock["path"][-100:] for lock in locks[:_MAX_LISTED_PATHS])
    omitted_count = len(locks) - _MAX_LISTED_PATHS
    return f"{listed} and {omitted_count} more" if omitted_count > 0 else listed
