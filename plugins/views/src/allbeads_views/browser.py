"""Opening URLs in the user's browser."""

import html
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from allbeads.daemons import start_background_process
from allbeads.files import private_folder
from allbeads.host import Host
from allbeads.identity import environment


def has_browser(host: Host) -> bool:
    """Return whether there is a display, or a browser that `BROWSER` names."""
    return sys.platform == "darwin" or any(map(host.env.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def open_url(host: Host, url: str) -> None:
    """Open `url` in a browser, without waiting for it."""
    # `webbrowser` blocks until some browsers exit, and with TERM set it may start a text browser in this terminal.
    env = {name: value for name, value in environment(host, "").items() if name != "TERM"}
    start_background_process([sys.executable, "-I", "-m", "webbrowser", "-t", url], env=env, cwd=host.cwd)


@contextmanager
def open_secret_url(host: Host, url: str) -> Iterator[None]:
    """Open `url` through a private redirect file, which exists until the block exits.

    Other users can read a process's arguments, so a URL that contains a token must not be one.
    """
    if not has_browser(host):
        host.screen.note("No browser was opened, as there is no display.")
        yield
        return
    directory = private_folder(os.path.join(host.paths.cache, "viewer"))
    with NamedTemporaryFile("w", dir=directory, suffix=".html") as redirect_file:
        redirect_file.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(url)}">')
        redirect_file.flush()
        open_url(host, Path(redirect_file.name).as_uri())
        yield
