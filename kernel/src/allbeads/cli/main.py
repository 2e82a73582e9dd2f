"""The console script: process setup and exit."""

import gc
import io
import os
import sys
lazy import json
lazy from typing import NoReturn

# Lazy, so that `main` can reject Windows and configure the garbage collector first.
lazy from allbeads.cli.dispatch import Invocation
lazy from allbeads.host import Host

_EXIT_BROKEN_PIPE = 141
_WINDOWS_MESSAGE = "AllBeads does not run on native Windows, as it needs POSIX file locks and signals."
_WINDOWS_HINT = "Install it inside WSL, and keep your repositories there."


def _exit_unsupported_platform() -> NoReturn:
    """Print the error directly, because the modules that format errors cannot be imported on Windows."""
    if "--json" not in sys.argv:
        sys.exit(f"error: {_WINDOWS_MESSAGE}\n{_WINDOWS_HINT}")
    print(json.dumps({"error": {"code": "unsupported-system", "message": _WINDOWS_MESSAGE, "hint": _WINDOWS_HINT}}))
    sys.exit(1)


def main() -> NoReturn:
    """Run `ab` with the process's arguments, and exit."""
    if sys.platform == "win32":
        _exit_unsupported_platform()
    # At the default threshold, garbage collection during imports takes a tenth of a short command's time.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        host = Host()
    except FileNotFoundError:
        sys.exit("error: The current directory no longer exists.\nChange to another one.")
    try:
        code = Invocation(host, sys.argv[1:]).run()
        sys.stdout.flush()
    except BrokenPipeError:
        os._exit(_EXIT_BROKEN_PIPE)
    except OSError as error:
        host.screen.note(f"error: The output could not be written: {error.strerror}.")
        os._exit(1)
    gc.freeze()  # skips the garbage collection at interpreter shutdown
    sys.exit(code)
