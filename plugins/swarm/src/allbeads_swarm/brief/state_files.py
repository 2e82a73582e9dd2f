"""What the brief stores for each context: when the user last read it, and which decisions were notified.

A damaged file is treated as missing, because the only consequence is that something is reported twice.
"""

import os

from allbeads.host import Host
from allbeads.state import JsonFormat
from allbeads_swarm.database import ensure_swarm_directory

_FORMAT = JsonFormat(1)

type NotifiedDecisions = dict[str, list[str]]
"""The URIs of each decision's beads, by the decision's key."""


def read_last_viewed(host: Host, context: str) -> float:
    """Return the Unix time of the user's last brief, or 0."""
    return _read_value(host, context, "look", float) or 0


def write_last_viewed(host: Host, context: str, timestamp: float) -> None:
    """Record that the user has seen the activity up to `timestamp`."""
    _FORMAT.write(_get_path(host, context, "look"), {"value": timestamp}, durable=False)


def read_notified_decisions(host: Host, context: str) -> NotifiedDecisions:
    """Return the open decisions that have been passed to the notifier."""
    return _read_value(host, context, "told", dict) or {}


def write_notified_decisions(host: Host, context: str, decisions: NotifiedDecisions) -> None:
    """Replace the set of notified decisions."""
    _FORMAT.write(_get_path(host, context, "told"), {"value": decisions}, durable=False)


def _read_value[Value](host: Host, context: str, name: str, value_type: type[Value]) -> Value | None:
    value = _FORMAT.read(_get_path(host, context, name), lambda document: document["value"], ignore_damage=True)
    return value if isinstance(value, value_type) else None


def _get_path(host: Host, context: str, name: str) -> str:
    return os.path.join(ensure_swarm_directory(host, "brief"), f"{context.lower()}.{name}.json")
