"""Sequential handling of keys that arrive in a burst, as they do over a slow connection.

Textual forwards each key to the focused widget immediately, even if the previous key is about to move the focus.
"""

import asyncio
from collections import deque
from contextlib import suppress
from typing import override

from textual import events
from textual.app import App
from textual.dom import DOMNode

_WIDGET_TIMEOUT = 0.25  # a widget that the key removes never runs its callback


class KeyQueueApp(App[None]):
    """An app that delivers each key or paste only after the previous one has been handled."""

    def __init__(self) -> None:
        super().__init__()
        self._key_queue: deque[events.Event] = deque()
        self._key_recipients: list[DOMNode] = []

    @override
    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            if not self._key_queue:
                self._key_queue.append(event)
                self.run_worker(self._drain_key_queue())
            elif self._key_queue[0] is not event:
                self._key_queue.append(event)
                return
            self._key_recipients = (self.focused or self.screen).ancestors_with_self
        await super().on_event(event)

    async def _drain_key_queue(self) -> None:
        while True:
            await _wait_for_pending_messages(self)
            for node in self._key_recipients:
                await _wait_for_pending_messages(node)
            self._key_queue.popleft()
            if not self._key_queue:
                return
            self.post_message(self._key_queue[0])


async def _wait_for_pending_messages(node: DOMNode) -> None:
    processed = asyncio.Event()
    if node.call_later(processed.set):
        with suppress(TimeoutError):
            async with asyncio.timeout(None if isinstance(node, App) else _WIDGET_TIMEOUT):
                await processed.wait()
