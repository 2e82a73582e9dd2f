"""Checks of the config, the installed plugins, the programs on PATH and each context's credentials."""

import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

from allbeads.credentials import get_ssh_key_path, secret
from allbeads.errors import AbError, convert_os_error
from allbeads.files import read_file
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.identity import environment, unset_variables
from allbeads.model import Context
from allbeads.plugins.inventory import list_plugins
from allbeads.protocols.setup import Check, Finding


def find_config_error(host: Host) -> AbError | None:
    """Return the error that makes the config, or the context in `AB_CONTEXT`, unusable."""
    try:
        _ = host.contexts
    except AbError as error:
        return error
    except OSError as error:
        return convert_os_error(error)
    return None


def _check_config(host: Host) -> Iterator[Finding]:
    if error := find_config_error(host):
        is_redacted = "`ab doctor`" in error.hint
        yield Finding("error", error.message, "Run `ab doctor` without AB_CONTEXT." if is_redacted else error.hint)
        return
    if os.path.exists(host.paths.config):
        yield Finding("ok", f"{host.paths.config} is valid.")
    else:
        message = f"There is no {host.paths.config}, so only the repositories near the current directory are read."
        yield Finding("warning", message, "Run `ab init`.")
    visible = {f"contexts.{name}" for name in host.contexts}
    for table in host.settings.unknown_tables:
        if not (host.confined_to and table.startswith("contexts.")) or table.rpartition(".")[0] in visible:
            fix = "Install the plugin that it is meant for, or remove the table."
            yield Finding("warning", f"No installed plugin reads [{table}].", fix)


def _check_plugins(host: Host) -> Iterator[Finding]:
    plugins = list_plugins(host)
    if loaded := [plugin["name"] for plugin in plugins if plugin["enabled"] and not plugin["error"]]:
        yield Finding("ok", f"Loaded {', '.join(loaded)}.")
    if disabled := [plugin["name"] for plugin in plugins if not plugin["enabled"]]:
        yield Finding("ok", f"Disabled: {', '.join(disabled)}.")
    for plugin in plugins:
        if plugin["error"]:
            # A broken module repeats its error for each of its entry points.
            cause = plugin["error"].splitlines()[0]
            yield Finding("error", cause, plugin["hint"] or "")


def _check_programs(host: Host) -> Iterator[Finding]:
    find_program = partial(shutil.which, path=host.env.get("PATH", os.defpath))
    if git := find_program("git"):
        yield Finding("ok", f"git is {git}.")
    else:
        yield Finding("error", "git is not on PATH.", "Install git.")
    ab_path, allbeads_path = find_program("ab"), find_program("allbeads")
    if allbeads_path:
        fix = f"Type `allbeads` instead, or put {shlex.quote(os.path.dirname(allbeads_path))} earlier in PATH."
    else:
        fix = "Add the directory that holds `allbeads` to PATH."
    if ab_path is None:
        yield Finding("warning", "`ab` is not on PATH, so agents can't run it.", fix)
    elif _is_apache_bench(ab_path):
        yield Finding("warning", f"`ab` on PATH is ApacheBench ({ab_path}).", fix)
    else:
        yield Finding("ok", f"ab is {ab_path}.")


def _is_apache_bench(program: str) -> bool:
    """Search the file instead of running it, since it could be any program."""
    with suppress(OSError, AbError):
        return b"ApacheBench" in read_file(program)
    return False


def _check_identities(host: Host) -> Iterator[Finding]:
    """Check each context's variables, tokens and keys, without contacting a server or showing a secret."""
    for context in host.contexts.values():
        unset = unset_variables(host, context.name)
        findings = [Finding("error", error.message, error.hint) for error in unset]
        findings += _check_tokens(host, context, {error.details["key"] for error in unset})
        findings += _check_ssh(host, context)
        yield from findings or [Finding("ok", f"{context.name} lacks no variable, token or key.")]


def _check_tokens(host: Host, context: Context, unset_keys: set[str]) -> Iterator[Finding]:
    for name, table in context.settings.items():
        if name in ("env", "rigs") or not isinstance(table, dict) or not _needs_token_check(name, table, unset_keys):
            continue
        try:
            secret(host, context.name, table)
        except AbError as error:
            yield Finding("error", error.message, error.hint)
        else:
            yield Finding("ok", f"The token of [contexts.{context.name}.{name}] is there. It was not tried.")


def _needs_token_check(name: str, table: Mapping[str, object], unset_keys: set[str]) -> bool:
    """Return whether `table` names a token whose variable was not already reported as unset."""
    if variable := table.get("token_env"):
        return unset_keys.isdisjoint({f"{name}.token_env", f"env.{variable}"})
    return bool(table.get("token_command"))


def _check_ssh(host: Host, context: Context) -> Iterator[Finding]:
    auth, env = context.settings["auth"], environment(host, context.name)
    if not auth or not (auth["strategy"].startswith("ssh_") or auth["ssh_key"]):
        return
    if not shutil.which("ssh", path=env.get("PATH", os.defpath)):
        yield Finding("error", f"{context.name} uses ssh, which is not on its PATH.", "Install OpenSSH's client.")
    try:
        get_ssh_key_path(host, context.name)
    except AbError as error:
        yield Finding("error", error.message, error.hint)
    if auth["strategy"] == "ssh_agent" and not os.path.exists(env.get("SSH_AUTH_SOCK", "")):
        fix = f"Start ssh-agent, and export SSH_AUTH_SOCK or set `contexts.{context.name}.auth.ssh_auth_sock`."
        yield Finding("warning", f"{context.name} uses an ssh agent, but has no agent's socket.", fix)


@hookimpl(tryfirst=True)  # An error in the config or the installation explains the other findings.
def ab_doctor_checks(host: Host) -> list[Check]:
    """Return the general checks."""
    checks = {
        "config": _check_config,
        "plugins": _check_plugins,
        "programs": _check_programs,
        "identities": _check_identities,
    }
    return [Check(name, partial(check, host)) for name, check in checks.items()]
