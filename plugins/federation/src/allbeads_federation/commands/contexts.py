"""The commands `ab context add`, `list` and `remove`."""

import os
from argparse import ArgumentParser, Namespace

from allbeads.errors import UsageError
from allbeads.hooks import Hooks, hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Column, Screen
from allbeads_federation.graph import NO_RIGS_MESSAGE
from allbeads_federation.queries.overview import list_contexts
lazy from allbeads_federation.commands.styles import format_context_tag
lazy from allbeads_federation.records import ContextRecord
lazy from allbeads_federation.registry.registration import add_context, remove_context


def _add_creation_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "boss", metavar="BOSS", nargs="?", help="the path or URL of the context's Boss repository, if any"
    )
    parser.add_argument("--name", help="such as work or personal")


def _run_add(host: Host, arguments: Namespace) -> ContextRecord:
    name = arguments.name
    boss = arguments.boss
    if name is None and boss and not _is_path_or_url(host, boss):
        name, boss = boss, None  # as in `ab context add work`
    if name is None:
        raise UsageError("The context needs a name.", "Add --name NAME.")
    name = add_context(host, name, boss)
    if boss:
        for follow_up in host.plugins.collect(Hooks.ab_boss_added, host=host, context=name):
            follow_up.run()
    return next(context for context in list_contexts(host) if context["name"] == name)


def _is_path_or_url(host: Host, text: str) -> bool:
    return "/" in text or ":" in text or os.path.isdir(os.path.join(host.cwd, text))


def _render_added(screen: Screen, context: ContextRecord) -> None:
    screen.line(format_context_tag(context["name"]), f" has {len(context['rigs'])} rig(s).")
    screen.line(f"Add one with `ab rig add PATH --context {context['name']}`.")


def _run_list(host: Host, arguments: Namespace) -> list[ContextRecord]:
    return list_contexts(host)


def _render_list(screen: Screen, contexts: list[ContextRecord]) -> None:
    if not contexts:
        screen.note(NO_RIGS_MESSAGE)
    screen.table(
        [Column("Context"), Column("Boss", "wrap"), Column("Rigs", "wrap")],
        [
            [format_context_tag(context["name"]), context["boss"] or "", " ".join(context["rigs"])]
            for context in contexts
        ],
    )


def _add_removal_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="as `ab context list` shows it")
    parser.add_argument("-f", "--force", action="store_true", help="unregister its rigs too")


def _run_remove(host: Host, arguments: Namespace) -> dict[str, str]:
    return {"name": remove_context(host, arguments.name, arguments.force)}


def _render_removed(screen: Screen, result: dict[str, str]) -> None:
    screen.line("Unregistered ", format_context_tag(result["name"]), ".")


@hookimpl
def ab_commands() -> list[Command]:
    """Return the commands that manage contexts."""
    return [
        Command(
            "context add",
            Group.REGISTER,
            "Add an identity, such as work",
            _run_add,
            _render_added,
            _add_creation_arguments,
        ),
        Command("context list", Group.REGISTER, "List the identities", _run_list, _render_list),
        Command(
            "context remove",
            Group.REGISTER,
            "Unregister an identity; no repository is changed",
            _run_remove,
            _render_removed,
            _add_removal_arguments,
        ),
    ]
