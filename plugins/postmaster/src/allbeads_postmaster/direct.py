"""Runs one operation in the calling process, without a server."""

from collections.abc import Callable
from typing import Concatenate

from allbeads.host import Host
from allbeads_postmaster.caller_session import CallerSession
from allbeads_postmaster.storage.pool import MailStorePool
from allbeads_postmaster.storage.steps import OperationSteps


def run_operation[**Arguments, Result](
    host: Host,
    operation: Callable[Concatenate[CallerSession, Arguments], OperationSteps[Result]],
    *args: Arguments.args,
    **kwargs: Arguments.kwargs,
) -> Result:
    """Run `operation` as the caller that `host` describes, and return its result."""
    with MailStorePool(host) as stores:
        return stores.run(operation(CallerSession(host), *args, **kwargs))
