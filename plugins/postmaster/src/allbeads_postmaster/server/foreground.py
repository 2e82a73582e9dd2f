"""Runs a server as a command, which prints its address and stops at SIGINT or SIGTERM."""

import json
from argparse import ArgumentTypeError
from collections.abc import Awaitable, Callable
lazy import signal

lazy import trio

from allbeads.cli.arguments import parse_count
from allbeads.screen import Screen


def parse_port(text: str) -> int:
    """The argparse type of a TCP port, where 0 selects a free one."""
    port = parse_count(text)
    if port > 65535:
        raise ArgumentTypeError(f"{text} is above 65535, the highest port")
    return port


def run_in_foreground[Info](
    screen: Screen, serve: Callable[..., Awaitable[None]], render: Callable[[Screen, Info], None], *, as_json: bool
) -> None:
    """Run `serve` with `nursery.start`, and print the value that it passes to `task_status.started`."""

    async def serve_until_signal() -> None:
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async with trio.open_nursery() as nursery:
                server_info = await nursery.start(serve)
                if as_json:
                    screen.out.write(json.dumps(server_info) + "\n")
                else:
                    render(screen, server_info)
                screen.out.flush()
                await anext(signals)
                nursery.cancel_scope.cancel()

    try:
        trio.run(serve_until_signal)
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
