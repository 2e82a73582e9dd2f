"""Agents' display names in results: in the case in which they registered, and without the rig if it is the caller's."""

from collections.abc import Iterable
from functools import partial

from allbeads_postmaster.mail.delivery import find_agent, record_agent_activity
from allbeads_postmaster.mcp.caller import McpProject
from allbeads_postmaster.storage.steps import OperationSteps, read_transaction, write_transaction
from allbeads_postmaster.storage.transactions import KeyValueTransaction


def save_name_spelling(project: McpProject, address: str, raw_name: str) -> OperationSteps[None]:
    """Store the case in which the agent at `address` wrote its name."""
    save_spelling = partial(record_agent_activity, address=address, spelling=_strip_rig(raw_name))
    yield from write_transaction(project.rig.context, save_spelling)


def load_display_names(project: McpProject, addresses: Iterable[str]) -> OperationSteps[dict[str, str]]:
    """Return the display name of each address."""
    unique_addresses = set(addresses)
    if not unique_addresses:
        return {}

    def read_names(transaction: KeyValueTransaction) -> dict[str, str]:
        names = {}
        for address in unique_addresses:
            agent = find_agent(transaction, address)
            names[address] = _format_display_name(project, address, agent.get("spelling") if agent else None)
        return names

    return (yield from read_transaction(project.rig.context, read_names))


def derive_display_names(project: McpProject, raw_names: Iterable[str]) -> dict[str, str]:
    """Like `load_display_names`, but keep the caller's own spelling, which saves a transaction."""
    names = {}
    for raw_name in raw_names:
        address = project.session.resolve_address(raw_name, project.rig).address
        names[address] = _format_display_name(project, address, _strip_rig(raw_name))
    return names


def _strip_rig(raw_name: str) -> str:
    return raw_name.strip().partition("@")[0]


def _format_display_name(project: McpProject, address: str, spelling: str | None) -> str:
    name, _, rig_name = address.partition("@")
    name = spelling or name
    return name if rig_name == project.rig.name else f"{name}@{rig_name}"
