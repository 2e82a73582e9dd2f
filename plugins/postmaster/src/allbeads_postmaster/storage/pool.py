"""Opens each context's store, and runs an operation's steps in the calling thread."""

import time
from _thread import allocate_lock
from collections.abc import Callable, Sequence
from typing import Self

from allbeads.errors import ConfigError
from allbeads.hooks import GROUPS
from allbeads.host import Host
from allbeads.model import Context
from allbeads.protocols.mail import Changes, Entries, MailBackend, MailStore, MailUnavailableError
from allbeads_postmaster.storage.seal import MovedError, require_unsealed
from allbeads_postmaster.storage.steps import CancellationStep, OperationSteps, TransactionStep, WaitStep
from allbeads_postmaster.storage.transactions import KeyValueTransaction
lazy from allbeads.cli.help import build_missing_extra_error

LOCAL_URL = "sqlite:"
_EXTRA_BY_SCHEME = frozendict(redis="redis", rediss="redis")
_MIN_POLL_INTERVAL = 0.02
_MAX_POLL_INTERVAL = 0.5

type BatchOutcome = tuple[object, Exception | None]
"""The result of one callback, or its error."""


def get_mail_backend(host: Host, context: Context) -> MailBackend:
    """Return the backend for the scheme of the context's mail URL, or raise `ConfigError`."""
    scheme = context.settings["mail"]["url"].partition(":")[0]
    entries = [entry for entry in host.plugins.list_entries(GROUPS["ab_mail_backends"]) if entry.name == scheme]
    backends: list[MailBackend] = host.plugins.call_entry("ab_mail_backends", entries[0], host=host) if entries else []
    for backend in backends:
        if backend.name == scheme:
            return backend
    message = f"{host.paths.config}: no installed plugin keeps the mail of `{context.name}` in {scheme}."
    if extra := _EXTRA_BY_SCHEME.get(scheme):
        hint = build_missing_extra_error("mail", extra).hint
        raise ConfigError(f"{message} That is part of allbeads[{extra}].", hint)
    raise ConfigError(message, f"Install one, or remove `contexts.{context.name}.mail.url`.")


class MailStorePool:
    """Thread-safe cache of open stores. Leaving the `with` block closes them."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._stores: dict[tuple[str, str], MailStore] = {}
        self._is_shared: dict[str, bool] = {}
        self._lock = allocate_lock()  # importing `threading` would slow down hot commands

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._stores:
            _key, store = self._stores.popitem()
            store.close()

    def get_store(self, context_name: str) -> MailStore:
        """Return the store that the host's config currently names for the context."""
        context = self._get_context(context_name)
        key = context_name, repr(context.settings["mail"])
        with self._lock:
            if key not in self._stores:
                backend = get_mail_backend(self._host, context)
                self._stores[key] = backend.open(context)
                self._is_shared[context_name] = backend.is_shared
        return self._stores[key]

    def is_shared(self, context_name: str) -> bool:
        """Return whether other machines may use the context's store. Contacts no server."""
        return get_mail_backend(self._host, self._get_context(context_name)).is_shared

    def get_poll_interval(self, context: str, idle_seconds: float) -> float:
        """Return the seconds between a waiter's polls. For a shared store this backs off while nothing changes."""
        if not self._is_shared.get(context):
            return _MIN_POLL_INTERVAL
        return min(max(idle_seconds / 2, 2 * _MIN_POLL_INTERVAL), _MAX_POLL_INTERVAL)

    def read[Result](self, context: str, callback: Callable[[KeyValueTransaction], Result]) -> Result:
        """Run `callback` in a read transaction."""

        def run_callback(entries: Entries) -> Result:
            require_unsealed(entries, context)
            return callback(KeyValueTransaction(entries))

        return self._call_store(context, lambda store: store.read(run_callback))

    def read_revision(self, context: str) -> int:
        """Return the store's current revision."""
        return self.read(context, lambda transaction: transaction.revision)

    def write_batch(
        self, context: str, callbacks: Sequence[Callable[[KeyValueTransaction], object]]
    ) -> list[BatchOutcome]:
        """Run the callbacks in one write transaction, and so with one disk sync. Each succeeds or fails alone."""

        def run_callbacks(entries: Entries) -> tuple[list[BatchOutcome], Changes]:
            require_unsealed(entries, context)
            transaction = KeyValueTransaction(entries)
            outcomes: list[BatchOutcome] = []
            for callback in callbacks:
                try:
                    outcomes.append((transaction.run_atomically(callback), None))
                except MailUnavailableError:
                    raise  # otherwise each remaining callback would wait for its own timeout
                except Exception as error:
                    outcomes.append((None, error))
            return outcomes, transaction.collect_changes()

        return self._call_store(context, lambda store: store.write(run_callbacks))

    def run[Result](self, steps: OperationSteps[Result]) -> Result:
        """Run an operation to completion, blocking the thread. Ctrl-C counts as cancellation."""
        step_result = None
        on_cancel = None
        try:
            while True:
                step = steps.send(step_result)
                step_result = None
                if isinstance(step, TransactionStep):
                    step_result = self._run_transaction(step)
                elif isinstance(step, CancellationStep):
                    on_cancel = step
                else:
                    self._wait_for_change(step)
        except StopIteration as stop:
            result: Result = stop.value
            return result
        except KeyboardInterrupt:
            if on_cancel:
                self.write_batch(on_cancel.context, [on_cancel.callback])
            raise

    def _get_context(self, name: str) -> Context:
        """An unregistered rig has an implicit context, whose mail is local."""
        return self._host.settings.contexts.get(name) or Context(name, (), {"mail": {"url": LOCAL_URL}})

    def _call_store[Result](self, context: str, callback: Callable[[MailStore], Result]) -> Result:
        """If the mail was moved after this process read the config, reload the config and retry once."""
        try:
            return callback(self.get_store(context))
        except MovedError:
            self._host.reload()
            return callback(self.get_store(context))

    def _run_transaction(self, step: TransactionStep) -> object:
        if not step.writes:
            return self.read(step.context, step.callback)
        [(result, error)] = self.write_batch(step.context, [step.callback])
        if error:
            raise error
        return result

    def _wait_for_change(self, step: WaitStep) -> None:
        started_at = time.monotonic()
        while (remaining_seconds := started_at + step.timeout - time.monotonic()) > 0:
            if any(self.read_revision(context) > revision for context, revision in step.revisions.items()):
                return
            idle_seconds = time.monotonic() - started_at
            intervals = [self.get_poll_interval(context, idle_seconds) for context in step.revisions]
            time.sleep(min(remaining_seconds, max(intervals, default=_MIN_POLL_INTERVAL)))
