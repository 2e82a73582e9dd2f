"""`ab relay login`: runs a provider's login command with one context's login directory as HOME."""

import os
import subprocess
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Literal, TypedDict

from allbeads.errors import AbError, ConfigError, NotFoundError, UsageError
from allbeads.files import private_folder
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.identity import environment
from allbeads.protocols.commands import Command, Group
from allbeads.screen import Screen
from allbeads_providers.accounts import find_program, is_provider_allowed
lazy from allbeads.protocols.agents import Provider
lazy from allbeads_providers.limits import clear_provider_limit
lazy from allbeads_providers.registry import explain_missing_provider, load_installed_providers
lazy from allbeads_providers.running.agent import Agent

# Enough to show a prompt and open a browser. Without the session bus, a login cannot go to the shared keyring.
_INHERITED_VARIABLE_PREFIXES = (
    *("PATH", "LANG", "LC_", "TERM", "COLORTERM", "TZ", "USER"),
    *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "BROWSER"),
    *("SSL_CERT_", "NODE_EXTRA_CA_CERTS", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"),
)
_STDERR_DESCRIPTOR = 2


class LoginResult(TypedDict):
    """The JSON output of `ab relay login`."""

    status: Literal["success"]
    provider: str
    context: str
    folder: str
    """The login directory."""


def log_in(host: Host, provider_name: str, context: str | None, extra_args: Sequence[str] = ()) -> LoginResult:
    """Run the provider's login command with `extra_args`. `context` may be None if there is only one."""
    context = _resolve_context(host, context)
    agent = _get_allowed_provider(host, context, provider_name)
    config_key = f"contexts.{context}.accounts.{agent.name}"
    if not isinstance(agent, Agent) or (command := agent.build_login_command()) is None:
        raise UsageError(f"{agent.name} has no login.", f"Set `{config_key}.token_env` instead.")
    account = agent.account
    program = find_program(host, account)
    if program is None:
        raise NotFoundError(f"{account.program} is not installed.", f"Install it, or set `{config_key}.program`.")
    if not (extra_args or host.screen.can_prompt):
        raise UsageError("Logging in needs a terminal.", f"Run it in one, or set `{config_key}.token_env`.")

    env = {
        name: value
        for name, value in environment(host, context).items()
        if name.upper().startswith(_INHERITED_VARIABLE_PREFIXES)
    }
    env |= {"HOME": private_folder(account.login_directory), **command.env}
    # The kernel's runner would detach the program from the terminal. Prompts go to stderr, which keeps --json valid.
    exit_code = subprocess.call(
        [program, *command.args, *extra_args], env=env, cwd=account.login_directory, stdout=_STDERR_DESCRIPTOR
    )
    if exit_code or not os.path.exists(agent.get_login_path(account)):
        cause = f"exited with {exit_code}" if exit_code else f"saved no login in {account.login_directory}"
        raise AbError(f"{agent.name} {cause}.", f"Try again, or set `{config_key}.token_env`.")

    clear_provider_limit(host, context, agent.name)
    # `account` is cached on the agent, and was resolved before the login existed.
    if type(agent)(host, agent.name, context).account.has_token:
        host.screen.warn(f"`{config_key}` names a token, which is used instead of this login.")
    return {"status": "success", "provider": agent.name, "context": context, "folder": account.login_directory}


def _get_allowed_provider(host: Host, context: str, name: str) -> Provider:
    providers = load_installed_providers(host, context)
    provider = providers.get(name.lower())
    if provider is None:
        hint = f"{explain_missing_provider(host, name, providers)} The providers are: {', '.join(sorted(providers))}."
        raise NotFoundError(f"There is no provider `{name}`.", hint)
    if not is_provider_allowed(host, context, name):
        message = f"{host.paths.config}: `contexts.{context}.providers` does not allow {provider.name}."
        raise ConfigError(message, "Add it there, if it may see this context's code.")
    return provider


def _resolve_context(host: Host, name: str | None) -> str:
    if name:
        return host.context(name).name
    if not host.contexts:
        raise UsageError("A login requires a context, and none exists.", "Run `ab rig add . --context NAME`.")
    if len(host.contexts) > 1:
        raise UsageError("Which context is this login for?", f"Add --context, with one of: {', '.join(host.contexts)}.")
    [only_context] = host.contexts
    return only_context


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("provider", metavar="PROVIDER", help="an installed provider, or a name from the config")
    parser.add_argument("--context", metavar="NAME", help="the context that owns the account")
    parser.add_argument("extra_args", metavar="ARG", nargs="*", help="after --, arguments for the provider's login")


def _run_login(host: Host, arguments: Namespace) -> LoginResult:
    return log_in(host, arguments.provider, arguments.context, arguments.extra_args)


def _render_login(screen: Screen, result: LoginResult) -> None:
    screen.line(("Logged in ", "green"), f"to {result['provider']} for the context {result['context']}.")


@hookimpl
def ab_commands() -> list[Command]:
    """Register `ab relay login`."""
    summary = "Log a context in to a coding agent"
    return [Command("relay login", Group.SUPERVISE, summary, _run_login, _render_login, _add_arguments)]
