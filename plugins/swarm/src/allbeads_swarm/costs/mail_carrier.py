"""Carries the shared charge log through `ab mail move`, by appending it to the log of the destination store."""

from allbeads.hooks import hookimpl
from allbeads.protocols.mail import Joining, MailCarrier
from allbeads_postmaster.api import build_sequence_key
from allbeads_swarm.costs.replication import LOG_COUNTER, LOG_PREFIX, ChargeLogEntry


def _append_charge_log(merge: Joining) -> None:
    for key, entry in merge.take(LOG_PREFIX):
        if key not in merge.there or _list_charge_ids(merge.there[key]) != _list_charge_ids(entry):
            number = merge.next_number(LOG_COUNTER)
            merge.offer(build_sequence_key(LOG_PREFIX, number), entry | {"number": number})


def _list_charge_ids(entry: ChargeLogEntry) -> list[tuple[str, object]]:
    return [(entry["origin"], charge[0]) for charge in entry["charges"]]


@hookimpl
def ab_mail_carriers() -> list[MailCarrier]:
    """Register the carrier of the `spend/` keys."""
    return [MailCarrier("spend", _append_charge_log, entry_types={LOG_PREFIX: ChargeLogEntry})]
