"""Logging for the servers, and the conversion of any exception to an error that a client can be sent."""

import logging
from typing import override

from allbeads.errors import AbError, convert_os_error
from allbeads.screen import Screen


class InternalError(AbError):
    """An unexpected exception in a request."""

    code = "internal"


class _ScreenHandler(logging.Handler):
    """Prints each record's message, without a traceback. Under the Sheriff, the screen is the Sheriff's log."""

    def __init__(self, screen: Screen) -> None:
        super().__init__(logging.WARNING)
        self._screen = screen

    @override
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            self._screen.note(f"error: {record.getMessage()}")
        else:
            self._screen.warn(record.getMessage())


def create_server_logger(screen: Screen) -> logging.Logger:
    """Return a logger that prints to `screen`, and propagates to the logger `allbeads_postmaster`.

    It is not registered globally, since servers with different screens may share a process.
    """
    logger = logging.Logger("allbeads_postmaster.server")
    logger.parent = logging.getLogger("allbeads_postmaster")
    logger.addHandler(_ScreenHandler(screen))
    return logger


def convert_exception(error: Exception, logger: logging.Logger) -> AbError:
    """Return the error to report for a failed request. An unexpected exception is also logged."""
    if isinstance(error, ExceptionGroup):
        return convert_exception(error.exceptions[0], logger)
    if isinstance(error, AbError):
        return error
    if isinstance(error, OSError):
        return convert_os_error(error)
    message = f"Unexpected {type(error).__name__}: {error}"
    logger.error("%s", message, exc_info=error)
    return InternalError(message, "This is a bug in AllBeads or a plugin. Please report it.")
