"""The hook specifications. A plugin is a module that implements some of them as functions decorated with `hookimpl`.

Hooks are synchronous and must be cheap. They return objects whose methods do the work and may be async. Every object in
a returned list has a `name` attribute.
"""

from typing import Protocol

from pluggy import HookimplMarker, HookspecMarker

lazy from allbeads.host import Host
lazy from allbeads.model import Context, Rig
lazy from allbeads.protocols.agents import Nudger, Overseer, Provider, RoutingPolicy
lazy from allbeads.protocols.commands import Command
lazy from allbeads.protocols.gates import Delivery, Gate
lazy from allbeads.protocols.mail import MailBackend, MailCarrier
lazy from allbeads.protocols.sandboxes import Sandbox
lazy from allbeads.protocols.settings import Section
lazy from allbeads.protocols.setup import Check, FollowUp, WizardStep
lazy from allbeads.protocols.sheriff import Phase
lazy from allbeads.protocols.sources import Source
lazy from allbeads.protocols.status import StatusSource
lazy from allbeads.protocols.storage import Store
lazy from allbeads.protocols.tools import AgentTool
lazy from allbeads.protocols.views import Tab, Theme, View

hookimpl = HookimplMarker("allbeads")
"""The decorator that marks a function as the implementation of the hook with the same name."""
_hookspec = HookspecMarker("allbeads")

API_VERSION = "1"
"""The version of the plugin API. It is incremented when a hook or protocol changes incompatibly."""

GROUPS = frozendict(
    {
        "ab_commands": "allbeads.commands",
        "ab_settings": "allbeads.settings",
        "ab_wizard_steps": "allbeads.wizard",
        "ab_doctor_checks": "allbeads.doctor",
        "ab_open_store": "allbeads.storage",
        "ab_mail_backends": "allbeads.mail",
        "ab_mail_carriers": "allbeads.mail_carriers",
        "ab_request_settled": "allbeads.requests",
        "ab_boss_added": "allbeads.bosses",
        "ab_sheriff_phases": "allbeads.phases",
        "ab_sources": "allbeads.sources",
        "ab_providers": "allbeads.providers",
        "ab_routing_policies": "allbeads.routing",
        "ab_sandboxes": "allbeads.sandboxes",
        "ab_gates": "allbeads.gates",
        "ab_deliveries": "allbeads.deliveries",
        "ab_overseers": "allbeads.overseers",
        "ab_nudgers": "allbeads.nudgers",
        "ab_agent_tools": "allbeads.tools",
        "ab_views": "allbeads.views",
        "ab_tabs": "allbeads.tabs",
        "ab_status_sources": "allbeads.status",
        "ab_themes": "allbeads.themes",
    }
)
"""Maps each hook to the entry-point group that is loaded when the hook is called."""


class Hooks(Protocol):
    """The signature of each hook. An implementation takes no `self`, and may omit any parameter."""

    @_hookspec
    def ab_commands(self) -> list[Command]:
        """Return the module's commands. Each requires an entry point with the command's name."""

    @_hookspec
    def ab_settings(self) -> list[Section]:
        """Return the config tables that the plugin reads."""

    @_hookspec
    def ab_wizard_steps(self, host: Host) -> list[WizardStep]:
        """Return the steps with which `ab init` fills the plugin's config tables."""

    @_hookspec
    def ab_doctor_checks(self, host: Host) -> list[Check]:
        """Return the plugin's checks for `ab doctor`."""

    @_hookspec(firstresult=True)
    def ab_open_store(self, host: Host, rig: Rig) -> Store | None:
        """Return the rig's store without reading its beads, or None if the plugin does not support its format."""

    @_hookspec
    def ab_mail_backends(self, host: Host) -> list[MailBackend]:
        """Return storage backends for mail and locks. Each requires an entry point with the backend's name."""

    @_hookspec
    def ab_mail_carriers(self) -> list[MailCarrier]:
        """Return the carriers that migrate the plugin's mail-store entries when `ab mail move` renumbers messages."""

    @_hookspec
    def ab_request_settled(self, host: Host, context: str) -> list[FollowUp]:
        """Return the actions to run after the user settles a request whose topic is the entry point's name."""

    @_hookspec
    def ab_boss_added(self, host: Host, context: str) -> list[FollowUp]:
        """Return the actions to run after `ab context add` has given `context` a Boss."""

    @_hookspec
    def ab_sheriff_phases(self, host: Host) -> list[Phase]:
        """Return steps of the Sheriff's cycle."""

    @_hookspec
    def ab_sources(self, host: Host, context: Context) -> list[Source]:
        """Return the external trackers that are configured for `context`."""

    @_hookspec
    def ab_providers(self, host: Host) -> list[Provider]:
        """Return providers, which run coding agents."""

    @_hookspec
    def ab_routing_policies(self, host: Host) -> list[RoutingPolicy]:
        """Return policies that select the provider of a turn and handle its failures."""

    @_hookspec
    def ab_sandboxes(self, host: Host) -> list[Sandbox]:
        """Return sandboxes for agents and gates. Each requires an entry point with the sandbox's name."""

    @_hookspec
    def ab_gates(self, host: Host) -> list[Gate]:
        """Return checks that an agent's change must pass."""

    @_hookspec
    def ab_deliveries(self, host: Host, rig: Rig) -> list[Delivery]:
        """Return the deliveries that can publish a reviewed change in `rig`, which may be none."""

    @_hookspec
    def ab_overseers(self, host: Host) -> list[Overseer]:
        """Return middleware for agent turns, such as a budget check."""

    @_hookspec
    def ab_nudgers(self, host: Host) -> list[Nudger]:
        """Return detectors of stuck agents."""

    @_hookspec
    def ab_agent_tools(self, host: Host) -> list[AgentTool]:
        """Return tools for the MCP servers."""

    @_hookspec
    def ab_views(self, host: Host) -> list[View]:
        """Return formats for `ab graph`. Each requires an entry point with the view's name."""

    @_hookspec
    def ab_tabs(self, host: Host) -> list[Tab]:
        """Return tabs for the dashboard."""

    @_hookspec
    def ab_status_sources(self, host: Host) -> list[StatusSource]:
        """Return suppliers of workers, run evidence, remote status and senders' runs for the dashboard and viewer."""

    @_hookspec
    def ab_themes(self, host: Host) -> list[Theme]:
        """Return color schemes for the dashboard."""
