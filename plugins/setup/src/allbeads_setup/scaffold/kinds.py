"""The kinds of plugin. Each has `KIND.py.in` and `test_KIND.py.in` among the templates."""

from collections.abc import Sequence
from typing import NamedTuple


class PluginKind(NamedTuple):
    """The hook, dependencies and extra files of one scaffold."""

    hook: str
    description: str
    """What the template does, as the package's description."""
    plugins: Sequence[str] = ()
    """The plugins whose `api` modules it imports."""
    libraries: Sequence[str] = ()
    has_settings: bool = False
    """Whether it has a config table, defined in `KIND.settings.py.in`."""
    commands: Sequence[str] = ()
    """The subcommands of `ab NAME`."""
    modules: Sequence[str] = ()
    """Additional modules, each with a template `KIND.MODULE.py.in`."""


PLUGIN_KINDS = frozendict(
    {
        "command": PluginKind("ab_commands", "A command that lists urgent beads", ["federation"]),
        "gate": PluginKind("ab_gates", "A gate that stops a change with FIXME in it"),
        "nudger": PluginKind("ab_nudgers", "A nudger for an agent that keeps trying sudo"),
        "overseer": PluginKind("ab_overseers", "An overseer that logs how each turn ended"),
        "provider": PluginKind(
            "ab_providers", "A provider that runs a program as the agent", libraries=["trio"], has_settings=True
        ),
        "routing": PluginKind("ab_routing_policies", "A routing policy that prefers strong models for reviews"),
        "source": PluginKind(
            "ab_sources",
            "A sync source for a tracker in a JSON file",
            ["mirror"],
            has_settings=True,
            commands=["status", "pull", "push", "sync"],
        ),
        "phase": PluginKind("ab_sheriff_phases", "A phase that reports urgent beads", ["federation"], ["trio"]),
        "tool": PluginKind("ab_agent_tools", "An MCP tool that counts ready beads", ["federation"], ["trio"]),
        "check": PluginKind("ab_doctor_checks", "A check that each rig has an AGENTS.md"),
        "view": PluginKind("ab_views", "A format for `ab graph` that is a table of beads"),
        "tab": PluginKind(
            "ab_tabs", "A dashboard tab of ready beads", ["federation", "views"], ["textual"], modules=["pane"]
        ),
        "theme": PluginKind("ab_themes", "Colours for the dashboard"),
        "delivery": PluginKind(
            "ab_deliveries", "A delivery that saves a patch in a directory", libraries=["trio"], has_settings=True
        ),
        "sandbox": PluginKind("ab_sandboxes", "Bubblewrap at a low CPU priority", ["sandbox"]),
        "mail": PluginKind("ab_mail_backends", "A mail backend that keeps one JSON file for each context"),
        "storage": PluginKind("ab_open_store", "A store that keeps a rig's beads in one JSON file"),
    }
)
