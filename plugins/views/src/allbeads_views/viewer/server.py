"""The viewer's HTTP server."""

import secrets
from contextlib import ExitStack
from typing import TypedDict

import trio

from allbeads.host import Host
from allbeads_federation.api import Caller, Fleet, locate_bead
from allbeads_postmaster.api import accept_connections, create_http_handler, create_loopback_app, open_loopback_listener
from allbeads_views.board.change_watcher import ChangeWatcher
from allbeads_views.browser import open_secret_url
from allbeads_views.viewer.change_events import ChangeNotifier
from allbeads_views.viewer.queries import QueryHandler
from allbeads_views.viewer.routes import Router


class ViewerAddress(TypedDict):
    """Where a running viewer listens. The fragment of `url` contains the token."""

    url: str


async def serve_viewer(
    host: Host,
    ref: str | None = None,
    port: int = 0,
    open_browser: bool = False,
    *,
    task_status: trio.TaskStatus[ViewerAddress] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Serve the viewer on loopback until cancelled. The page starts with the graph of `ref`, if it is given."""
    fleet = Fleet(host)
    focus = fleet.format_uri(*locate_bead(host, ref, Caller())) if ref else None
    # A Postmaster token is not used, because it would outlive this process and also grant access to mail.
    token = secrets.token_urlsafe(32)
    with ExitStack() as stack:
        listener = stack.enter_context(open_loopback_listener(port, "--port"))
        notifier = ChangeNotifier(stack.enter_context(ChangeWatcher(host)))
        app = create_loopback_app(Router(host, token, QueryHandler(focus), notifier).handle_request, host.screen)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/#token={token}"
        if open_browser:
            stack.enter_context(open_secret_url(host, url))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(notifier.poll_forever)
            nursery.start_soon(accept_connections, listener, create_http_handler(app), host.screen)
            task_status.started(ViewerAddress(url=url))
