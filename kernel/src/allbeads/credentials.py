"""Resolves a context's secrets, and builds the environment in which git uses them."""

import os
import shlex
import sys
from base64 import b64encode
from collections.abc import Iterator, Mapping
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from allbeads.errors import AbError, ConfigError
from allbeads.host import Host
from allbeads.identity import NO_PROMPT_ENV, build_unset_error, config_path, environment, unset_variables
from allbeads.process import run

_COMMAND_TIMEOUT = 60  # a password manager may wait for a fingerprint
_TRACE_PREFIXES = ("GIT_TRACE", "GIT_CURL_VERBOSE")
_GIT_SETTING_PREFIXES = ("env.GIT_", "env.SSH_", "env.GH_", "env.GITHUB_", "auth.")


def secret(host: Host, context: str, table: Mapping[str, Any]) -> str:
    """Return the secret that `table` refers to with `token_env` or `token_command`.

    Raises:
        ConfigError: The secret is not configured, unavailable or malformed. The message never contains it.
    """
    context = host.context(context).name
    env = environment(host, context)
    prefix = f"{host.paths.config}: in the context `{context}`,"
    if variable := table.get("token_env"):
        source, value = f"${variable}", env.get(variable, "").strip()
        if not value:
            for error in unset_variables(host, context):
                if error.details["key"] == f"env.{variable}":
                    raise error
            raise build_unset_error(host, context, variable)
    elif argv := table.get("token_command"):
        source = f"the `token_command` {os.path.basename(argv[0])}"
        value = _run_token_command(host, argv, env, f"{prefix} {source}")
    else:
        raise ConfigError(f"{prefix} no token is named.", "Set `token_env` or `token_command`.")
    if not value.isprintable():
        raise ConfigError(f"{prefix} {source} gives a line break or control character.", "Give the token alone.")
    return value


def _run_token_command(host: Host, argv: list[str], env: Mapping[str, str], subject: str) -> str:
    expanded_argv = [config_path(host, argv[0]) if "/" in argv[0] else argv[0]]
    expanded_argv += (config_path(host, argument) if argument.startswith("~/") else argument for argument in argv[1:])
    hint = "Run it yourself to see why. It gets no shell and no terminal, so list each argument separately."
    try:
        result = run(expanded_argv, env=env, cwd=host.paths.home, timeout=_COMMAND_TIMEOUT)
    except (AbError, OSError) as error:
        raise ConfigError(f"{subject} could not be run: {error}", hint) from None
    if result.code or not result.text:
        outcome = f"exited with {result.code}" if result.code else "printed nothing"
        raise ConfigError(f"{subject} {outcome}.", hint)
    return result.text.splitlines()[0].strip()


def is_loopback(hostname: str) -> bool:
    """Return whether `hostname` is `localhost` or a loopback address."""
    try:
        return ip_address(hostname).is_loopback
    except ValueError:
        return hostname == "localhost"


def checked_url(url: str) -> str:
    """Return `url` if a token may be sent to it, which requires https, or http on loopback. Else raise ConfigError."""
    try:
        parts = urlsplit(url)
        is_valid = parts.hostname and parts.port != 0 and url.isprintable() and not {" ", "\\"} & set(url)
    except ValueError:
        is_valid = False
    if not is_valid or parts.scheme not in ("http", "https"):
        raise ConfigError("A URL is not a web address.", "Write it in full, as in https://example.com.")
    if "@" in parts.netloc:
        raise ConfigError("A URL holds a user name or password.", "Remove it, and name the token with `token_env`.")
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise ConfigError(f"http://{parts.netloc} is not encrypted.", "Use https. Plain http is for this machine only.")
    return url


def git_environment(host: Host, context: str) -> dict[str, str]:
    """Return the environment for a git command that contacts a remote. git never prompts in it.

    A context without an `auth` table uses the user's own git credentials.

    Raises:
        ConfigError: A variable, token or key that git needs is unavailable.
    """
    for error in unset_variables(host, context):
        if error.details["key"].startswith(_GIT_SETTING_PREFIXES):
            raise error
    # Tracing would write headers and variables to a file.
    env = {name: value for name, value in environment(host, context).items() if not name.startswith(_TRACE_PREFIXES)}
    env |= NO_PROMPT_ENV
    table = host.context(context).settings if context in host.settings.contexts else {}
    auth = table.get("auth")
    if not auth:
        return env
    env.pop("GIT_CONFIG_PARAMETERS", None)  # an outer `git -c` would override the settings below
    if "GIT_SSH_COMMAND" not in table["env"]:
        env |= _build_ssh_variables(host, context, auth)
    inherited_count = env.get("GIT_CONFIG_COUNT", "")
    first_index = int(inherited_count) if inherited_count.isdecimal() else 0
    for index, (key, value) in enumerate(_generate_git_config(host, context, auth), first_index):
        env[f"GIT_CONFIG_KEY_{index}"] = key
        env[f"GIT_CONFIG_VALUE_{index}"] = value
        env["GIT_CONFIG_COUNT"] = str(index + 1)
    return env


def _generate_git_config(host: Host, context: str, auth: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield "credential.helper", ""  # an empty value clears the list
    if not (auth["token_env"] or auth["token_command"]):
        return
    # A header, not a credential helper: curl tries ~/.netrc before git asks any helper.
    basic_auth = b64encode(f"{auth['username'] or 'x-access-token'}:{secret(host, context, auth)}".encode()).decode()
    origins = [f"https://{auth['host']}/"]
    if is_loopback(urlsplit(origins[0]).hostname or ""):
        origins.append(f"http://{auth['host']}/")
        yield f"http.{origins[1]}.proxy", ""
    for origin in origins:
        yield f"http.{origin}.extraHeader", ""
        yield f"http.{origin}.extraHeader", f"Authorization: Basic {basic_auth}"
        yield f"http.{origin}.followRedirects", "false"  # git would forward the header to the new host
    if not _uses_ssh(auth):
        for prefix in (f"git@{auth['host']}:", f"ssh://git@{auth['host']}/"):
            yield f"url.{origins[0]}.insteadOf", prefix


def _uses_ssh(auth: Mapping[str, Any]) -> bool:
    return bool(auth["strategy"] == "ssh_agent" or auth["ssh_key"] or auth["ssh_auth_sock"])


def get_ssh_key_path(host: Host, context: str) -> str | None:
    """Return the path of the context's ssh key, or None if it has none. Raise ConfigError if the file is missing."""
    configured_path = (host.context(context).settings["auth"] or {}).get("ssh_key")
    if configured_path and not os.path.isfile(config_path(host, configured_path)):
        message = f"{host.paths.config}: `contexts.{context}.auth.ssh_key` names no file."
        raise ConfigError(message, "Give the path of the key, such as ~/.ssh/id_ed25519.")
    return config_path(host, configured_path) if configured_path else None


def _build_ssh_variables(host: Host, context: str, auth: Mapping[str, Any]) -> dict[str, str]:
    if key := get_ssh_key_path(host, context):
        quoted = key.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
        options = [f'IdentityFile="{quoted}"', "IdentitiesOnly=yes"]
    elif auth["ssh_auth_sock"]:
        options = ["IdentityFile=none"]
    elif auth["strategy"] == "ssh_agent":
        return {}  # the user's ssh config selects the agent's key for each host
    else:
        options = ["PubkeyAuthentication=no"]
    if auth["ssh_auth_sock"]:
        options.append("IdentityAgent=SSH_AUTH_SOCK")
    command = [sys.executable, "-P", "-m", "allbeads.ssh", *(f"-o{option}" for option in options)]
    return {"GIT_SSH_COMMAND": shlex.join(command), "GIT_SSH_VARIANT": "ssh"}
