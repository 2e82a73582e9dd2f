"""The server's health check, which writes to each context's store."""

from typing import TypedDict

import trio

from allbeads_postmaster.caller_session import CallerSession
from allbeads_postmaster.logs import convert_exception, create_server_logger
from allbeads_postmaster.storage.batching import AsyncOperationRunner
from allbeads_postmaster.storage.steps import write_transaction
from allbeads_postmaster.storage.transactions import HEALTH_KEY, KeyValueTransaction

_TIMEOUT = 5


class HealthReport(TypedDict):
    """The result of a health check, with one problem for each store that failed."""

    healthy: bool
    problems: list[str]


async def check_health(runner: AsyncOperationRunner, session: CallerSession) -> HealthReport:
    """Probe the stores of the session's contexts concurrently."""
    problems = []

    async def probe_store(context: str) -> None:
        try:
            with trio.fail_after(_TIMEOUT):
                await runner.run(write_transaction(context, _write_probe))
        except trio.TooSlowError:
            problems.append(f"A write to the mail of `{context}` took over {_TIMEOUT} s.")
        except Exception as error:
            problems.append(convert_exception(error, create_server_logger(session.host.screen)).message)

    async with trio.open_nursery() as nursery:
        for context in session.contexts:
            nursery.start_soon(probe_store, context)
    return {"healthy": not problems, "problems": problems}


def _write_probe(transaction: KeyValueTransaction) -> None:
    transaction.put(HEALTH_KEY, transaction.now)
