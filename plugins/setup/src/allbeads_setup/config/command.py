"""The `ab config` command and its subcommands `get`, `set`, `unset` and `path`."""

import json
from argparse import ArgumentParser, Namespace

lazy import tomli_w

from allbeads.errors import UsageError
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
lazy from allbeads_setup.config.values import (
    ConfigContent,
    RemovedSetting,
    Setting,
    get_setting,
    read_config,
    set_settings,
    unset_settings,
)

_KEY_HELP = "such as contexts.work.git.email"


def _run_show(host: Host, _: Namespace) -> ConfigContent:
    return read_config(host)


def _render_config(screen: Screen, config: ConfigContent) -> None:
    if not config["text"].strip():
        screen.note(f"There is nothing in {config['path']} yet. `ab init` writes it.")
    screen.text(config["text"])


def _run_get(host: Host, arguments: Namespace) -> Setting:
    return get_setting(host, arguments.key)


def _render_value(screen: Screen, setting: Setting) -> None:
    value = setting["value"]
    if isinstance(value, dict):
        screen.text(tomli_w.dumps(value))
    else:
        screen.text(value if isinstance(value, str) else _format_literal(value))


def _format_literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _add_set_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("tokens", metavar="KEY VALUE", nargs="+", help=f"a key, {_KEY_HELP}, and its value; may repeat")


def _run_set(host: Host, arguments: Namespace) -> list[Setting]:
    tokens = arguments.tokens
    if all("=" in token for token in tokens):
        tokens = [part for token in tokens for part in token.split("=", 1)]
    if len(tokens) % 2:
        raise UsageError("Each key needs one value.", "Put quotes around a value that has spaces.")
    return set_settings(host, list(zip(tokens[::2], tokens[1::2], strict=True)))


def _render_set(screen: Screen, settings: list[Setting]) -> None:
    for setting in settings:
        screen.line(f"{setting['key']} = {_format_literal(setting['value'])}")


def _run_unset(host: Host, arguments: Namespace) -> list[RemovedSetting]:
    return unset_settings(host, arguments.keys)


@hookimpl
def ab_commands() -> list[Command]:
    """Return the `config` commands."""
    return [
        Command(
            "config",
            Group.SET_UP,
            "Show the config",
            _run_show,
            _render_config,
            lambda parser: parser.add_argument("verb", nargs="?", choices=["show"], help="the same as no verb"),
        ),
        Command(
            "config get",
            Group.SET_UP,
            "Print one setting",
            _run_get,
            _render_value,
            lambda parser: parser.add_argument("key", metavar="KEY", help=_KEY_HELP),
        ),
        Command(
            "config set", Group.SET_UP, "Change settings; comments stay", _run_set, _render_set, _add_set_arguments
        ),
        Command(
            "config unset",
            Group.SET_UP,
            "Remove settings",
            _run_unset,
            lambda screen, removed: screen.line(f"Removed {', '.join(setting['key'] for setting in removed)}."),
            lambda parser: parser.add_argument("keys", metavar="KEY", nargs="+", help=_KEY_HELP),
        ),
        Command(
            "config path",
            Group.SET_UP,
            "Print where the config file is",
            lambda host, _: {"path": host.paths.config},
            lambda screen, config: screen.line(config["path"]),
        ),
    ]
