"""The `mail` phase: deliver the other phases' notices to the user, and emit an event for each change."""

from functools import partial

import trio

from allbeads.cycle import SheriffCycle
from allbeads.errors import AbError
from allbeads.files import compute_short_hash
from allbeads.hooks import hookimpl
from allbeads.protocols.sheriff import Cycle, Phase
from allbeads_postmaster.api import (
    HUMAN_ADDRESS,
    KeyValueTransaction,
    MailStorePool,
    deliver_message,
    write_transaction,
)
from allbeads_sheriff_phases.cycle_state import report_error
lazy from allbeads.cycle import CycleChange, CycleNotice

_SENDER = "sheriff@localhost"
_MAX_EVENTS = 200


async def run_mail_phase(cycle: Cycle) -> None:
    """Write the pending notices and changes to each context's mail store."""
    if not isinstance(cycle, SheriffCycle) or cycle.dry_run:
        return
    if cycle.daemon_state.notices or cycle.daemon_state.changes:
        await trio.to_thread.run_sync(_deliver_reports, cycle)


def _deliver_reports(cycle: SheriffCycle) -> None:
    state = cycle.daemon_state
    with MailStorePool(cycle.host) as stores:
        for context in cycle.host.contexts:
            notices = [notice for notice in state.notices if notice.context == context]
            changes = [change for change in state.changes if change["context"] == context]
            if not (notices or changes):
                continue
            try:
                stores.run(write_transaction(context, partial(_write_reports, notices, changes)))
            except (AbError, OSError) as error:
                report_error(cycle, context, "", error)  # the notices remain pending for the next cycle
            else:
                for notice in notices:
                    state.notices.remove(notice)


def _write_reports(notices: list[CycleNotice], changes: list[CycleChange], transaction: KeyValueTransaction) -> None:
    for notice in notices:
        deduplication_key = f"told/{compute_short_hash(notice.key)}"
        if not transaction.get(deduplication_key):
            message = deliver_message(transaction, _SENDER, [HUMAN_ADDRESS], notice.subject[:1000], notice.body)
            transaction.put(deduplication_key, message["id"])
    for change in changes[:_MAX_EVENTS]:
        transaction.emit_event("sheriff", rig=change["rig"], action=change["action"], detail=change["detail"])


@hookimpl
def ab_sheriff_phases() -> list[Phase]:
    """Return the `mail` phase."""
    return [Phase("mail", 90, run_mail_phase)]
