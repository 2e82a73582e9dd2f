"""The `ab doctor` check of each context's mail store."""

import os
from collections.abc import Iterator
from functools import partial

from allbeads.errors import AbError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.setup import Check, Finding
from allbeads_postmaster.storage.pool import MailStorePool, get_mail_backend
from allbeads_postmaster.storage.sqlite import SqliteMailStore


def _check_mail_stores(host: Host) -> Iterator[Finding]:
    try:
        contexts = host.contexts
    except AbError:
        return  # the config check reports this
    with MailStorePool(host) as stores:
        for name, context in contexts.items():
            try:
                store = stores.get_store(name)
                # Reading a missing SQLite file would create it.
                if not isinstance(store, SqliteMailStore) or os.path.exists(store.path):
                    stores.read(name, lambda transaction: None)
                yield from get_mail_backend(host, context).examine(context)
            except AbError as error:
                yield Finding("error", error.message, error.hint)


@hookimpl
def ab_doctor_checks(host: Host) -> list[Check]:
    """Provide the `mail` check."""
    return [Check("mail", partial(_check_mail_stores, host))]
