"""The entry point from synchronous code into trio."""

from collections.abc import Awaitable, Callable

import trio

from allbeads.errors import unwrap_exception_group


def run_trio[Result](main: Callable[[], Awaitable[Result]]) -> Result:
    """Call `trio.run(main)`, and raise the first exception of an exception group instead of the group."""
    try:
        return trio.run(main)
    except BaseExceptionGroup as group:
        raise unwrap_exception_group(group) from None
