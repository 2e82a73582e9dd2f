"""The steps that an operation yields. One generator thereby serves both a blocking command and an async server."""

from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import Any, NamedTuple

from allbeads_postmaster.storage.transactions import KeyValueTransaction


class TransactionStep(NamedTuple):
    """Run `callback` in a transaction, and send its result to the generator."""

    context: str
    callback: Callable[[KeyValueTransaction], object]
    writes: bool


class WaitStep(NamedTuple):
    """Pause until a context's revision exceeds the one in `revisions`, or for `timeout` seconds."""

    revisions: dict[str, int]
    timeout: float


class CancellationStep(NamedTuple):
    """Register a write transaction to run if the operation is cancelled."""

    context: str
    callback: Callable[[KeyValueTransaction], object]


type OperationSteps[Result] = Generator[TransactionStep | WaitStep | CancellationStep, Any, Result]


def read_transaction[Result](context: str, callback: Callable[[KeyValueTransaction], Result]) -> OperationSteps[Result]:
    """Return the result of `callback` on a consistent snapshot of the context's store."""
    result: Result = yield TransactionStep(context, callback, writes=False)
    return result


def write_transaction[Result](
    context: str, callback: Callable[[KeyValueTransaction], Result]
) -> OperationSteps[Result]:
    """Run `callback` atomically. It may be retried, so it must have no effect outside the transaction."""
    result: Result = yield TransactionStep(context, callback, writes=True)
    return result


def read_contexts[Item](
    contexts: Iterable[str], callback: Callable[[str, KeyValueTransaction], list[Item]]
) -> OperationSteps[list[Item]]:
    """Call `callback(context, transaction)` once for each distinct context, and concatenate the results."""
    items: list[Item] = []
    for context in dict.fromkeys(contexts):
        items += yield from read_transaction(context, partial(callback, context))
    return items
