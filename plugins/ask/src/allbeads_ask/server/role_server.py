"""The main loop of a role's server. An idle server only polls the mail store and the files, and calls no model."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from types import FrameType

from allbeads.errors import AbError
from allbeads.logs import create_file_logger
from allbeads.screen import CapturingScreen
from allbeads.state import JsonFormat
from allbeads_ask.dispatch import processes, queue, turns
from allbeads_ask.dispatch.escalation import deliver_user_answers
from allbeads_ask.dispatch.mailbox_files import log_if_abandoned
from allbeads_ask.dispatch.processes import StartResult
from allbeads_ask.dispatch.role_addresses import RoleRef
from allbeads_ask.questions import StoredQuestion
from allbeads_ask.responder.crash_recovery import recover_killed_turns
from allbeads_ask.roles.loader import load_role
from allbeads_ask.server.session import ServerSession, notify_watchers
from allbeads_ask.snapshots.store import prevent_deletion
from allbeads_postmaster.api import KeyValueTransaction, MailStorePool
lazy from allbeads_ask.server.question_handler import handle_question

_POLL_INTERVAL = 0.15
_ERROR_DELAY = 1
_MIN_MAINTENANCE_INTERVAL = 2
_MAX_MAINTENANCE_LOAD = 0.002
"""The fraction of one core to spend on maintenance. A project with many files is therefore scanned less often."""
_LOG_FORMAT = JsonFormat(1)
_MAX_LOG_BYTES = 1 << 20


def run_server(role: RoleRef, on_start: Callable[[StartResult], None], *, persistent: bool) -> None:
    """Serve `role` until SIGTERM, SIGINT or SIGHUP, or until its queue is empty if the server is not `persistent`."""
    load_role(role.project, role.name)  # an invalid role fails here, before `on_start` reports success
    role = _attach_logger(role)
    # The pool shares the role's host, so that reloading the config for a question also updates the mail settings.
    with MailStorePool(role.project.host) as stores:
        _RoleServer(ServerSession(stores, role, persistent=persistent)).serve_questions(on_start)


def _attach_logger(role: RoleRef) -> RoleRef:
    """Return `role` with a host whose warnings also go to a log file, because a detached server has no terminal."""
    host = role.project.host
    logger = create_file_logger(processes.get_server_file(role, "log.jsonl"), _LOG_FORMAT, max_bytes=_MAX_LOG_BYTES)

    @lru_cache(maxsize=1000)  # the loop would otherwise repeat a lasting warning every second
    def log_warning(message: str) -> None:
        with suppress(AbError, OSError):  # an unwritable log must not stop the server
            logger.warning(message)
        host.screen.warn(message)

    screen = CapturingScreen(host.screen, on_warning=log_warning)
    return RoleRef(role.project._replace(host=host.derive(screen=screen, reuse_settings=True)), role.name)


class _RoleServer:
    def __init__(self, session: ServerSession) -> None:
        self._session = session
        self._role = session.role
        self._next_maintenance_at = 0.0

    def serve_questions(self, on_start: Callable[[StartResult], None]) -> None:
        session, role = self._session, self._role
        for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(signal_number, self._request_stop)
        if session.persistent:
            _ = handle_question  # resolves the lazy import now, so that the first asker does not wait for it
        with (
            prevent_deletion(role.project),
            processes.hold_server_lock(role, session.register_presence),
            processes.open_wakeup_pipe(role) as wait_for_wakeup,
        ):
            on_start({"agent": role.name, "pid": os.getpid(), "was_running": False})
            recover_killed_turns(role.project)
            while not session.stop_requested:
                try:
                    if not session.persistent and session.run_transaction(self._unregister_if_idle):
                        return
                    self._run_iteration(wait_for_wakeup)
                except (AbError, OSError) as error:
                    role.project.host.screen.warn(str(error))
                    if not session.persistent and session.has_expired:
                        return
                    time.sleep(_ERROR_DELAY)
            with suppress(AbError):
                session.run_transaction(partial(turns.remove_presence, server=session.identity))

    def _request_stop(self, signal_number: int, frame: FrameType | None) -> None:
        self._session.stop_requested = True

    def _run_iteration(self, wait_for_wakeup: Callable[[float], None]) -> None:
        session = self._session
        if question := self._claim_next_question():
            handle_question(session, question)
        else:
            wait_for_wakeup(_POLL_INTERVAL)
        if session.is_renewal_due:
            session.renew_leases()
        if session.persistent and time.monotonic() > self._next_maintenance_at:
            self._run_maintenance()

    def _claim_next_question(self) -> StoredQuestion | None:
        session = self._session
        if not session.stores.read(self._role.context, partial(turns.has_work, server=session.identity)):
            return None

        def recover_and_claim(transaction: KeyValueTransaction) -> tuple[StoredQuestion | None, StoredQuestion | None]:
            recovered = turns.recover_turn(transaction, session.identity)
            return recovered, turns.claim_question(transaction, session.identity)

        recovered, claimed = session.run_transaction(recover_and_claim)
        if recovered:
            log_if_abandoned(self._role.project, recovered)
        return claimed

    def _unregister_if_idle(self, transaction: KeyValueTransaction) -> bool:
        """Remove the presence if the queue is empty, unless `ask up` has made this server persistent.

        Doing both in one transaction ensures that any later asker finds no server, and starts one.
        """
        identity = self._session.identity
        presence = turns.find_presence(transaction, identity.address, identity.installation_id)
        self._session.persistent = presence is not None and presence["stays"]
        if self._session.persistent or queue.list_queued_ids(transaction, identity.address):
            return False
        turns.remove_presence(transaction, identity)
        return True

    def _run_maintenance(self) -> None:
        stores, project = self._session.stores, self._role.project
        cpu_time_before = time.process_time()
        self._next_maintenance_at = time.monotonic() + _MIN_MAINTENANCE_INTERVAL  # applies if a step raises
        recover_killed_turns(project)
        deliver_user_answers(project.host, stores, self._role.context)
        notify_watchers(stores, self._role)
        interval = (time.process_time() - cpu_time_before) / _MAX_MAINTENANCE_LOAD
        self._next_maintenance_at = time.monotonic() + max(_MIN_MAINTENANCE_INTERVAL, interval)
