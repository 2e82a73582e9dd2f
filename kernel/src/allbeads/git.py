"""The git runner: context credentials, hardening, a timeout and a typed error."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Self, TypedDict, Unpack

from allbeads.errors import AbError
from allbeads.host import Host
from allbeads.identity import NO_PROMPT_ENV, environment
from allbeads.process import ProcessResult, run
lazy from allbeads.credentials import git_environment

_ALLOWED_PROTOCOLS = "https:http:ssh:git:file"
_HARDENED_CONFIG = frozendict(
    {
        "core.hooksPath": os.devnull,
        "core.fsmonitor": "false",
        "core.untrackedCache": "false",
        "core.quotePath": "false",
        "submodule.recurse": "false",
        "gc.autoDetach": "false",
        "maintenance.autoDetach": "false",
    }
)
_NO_MAINTENANCE_CONFIG = frozendict({"gc.auto": "0", "maintenance.auto": "false"})
_PATHSPEC_VARIABLES = ("GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS")
_NETWORK_COMMANDS = frozenset({"clone", "fetch", "lfs", "ls-remote", "pull", "push"})
_COMMANDS_WITHOUT_DRIVERS = frozenset(
    {"check-attr", "check-ignore", "commit-tree", "config", "fetch", "for-each-ref", "init", "ls-remote", "ls-tree"}
    | {"merge-base", "rev-list", "rev-parse", "symbolic-ref", "update-ref", "var"}
)
"""These run no filter or merge driver, which saves the extra process that lists the drivers."""
_DRIVER_KEY_PATTERN = r"^(filter\..*\.(clean|smudge|process)|merge\..*\.driver)$"


class GitError(AbError):
    """git exited with a non-zero code."""


class GitOptions(TypedDict, total=False):
    """Options of a `Git` runner."""

    timeout: float
    """Seconds for each command. The default is 60."""
    hardened: bool
    """True by default: git runs no hook, fsmonitor, filter (except LFS), merge driver or automatic maintenance, since
    a repository's files can select those programs or be what they execute. False leaves the user's config in force."""
    allow_drivers: bool
    """When hardened, still run filters and merge drivers."""
    allow_maintenance: bool
    """When hardened, still run automatic maintenance, in the foreground. For clones that only AllBeads uses."""
    allow_remote_helpers: bool
    """Apply git's own protocol policy. By default only https, http, ssh, git and file are allowed."""
    allow_pathspec_magic: bool
    """Interpret wildcards and `:(magic)` in pathspecs. By default every pathspec is literal."""
    config: Mapping[str, str]
    """Additional settings for every command, as with `git -c`."""
    error_hint: str
    """The hint of a `GitError`."""


class CommandOptions(TypedDict, total=False):
    """Options of one git command."""

    stdin: bytes
    env: Mapping[str, str]
    """Additional variables, which take precedence over the runner's."""
    cwd: str | None
    timeout: float
    network: bool
    """Whether git gets the credentials. The default is true for clone, fetch, lfs, ls-remote, pull and push."""
    checkpoint: Callable[[], None]
    """Called while git runs. If it raises, git is terminated."""


class Git:
    """Runs git in the directory `cwd`. git never prompts, and its messages are in English.

    `get_network_env` returns the environment that replaces `env` for a command that contacts a remote.
    """

    def __init__(
        self,
        cwd: str,
        env: Mapping[str, str],
        get_network_env: Callable[[], Mapping[str, str]] | None = None,
        **options: Unpack[GitOptions],
    ) -> None:
        self.cwd = cwd
        self._base_env = env
        self._get_network_env = get_network_env or (lambda: env)
        self._options = options
        self._is_hardened = options.get("hardened", True)

    @classmethod
    def for_context(cls, host: Host, context: str, cwd: str, **options: Unpack[GitOptions]) -> Self:
        """Return a runner with the identity of `context`, or with none if that is "".

        The credentials are resolved for each command that contacts a remote, and for no other.
        """
        return cls(cwd, environment(host, context), partial(git_environment, host, context), **options)

    def run(self, *args: str, **options: Unpack[CommandOptions]) -> ProcessResult:
        """Run git, and return its result whatever the exit code."""
        command = _find_subcommand(args)
        config = self._build_config()
        env = self._build_env(command, network=options.get("network", command in _NETWORK_COMMANDS))
        flags = [flag for key, value in config.items() for flag in ("-c", f"{key}={value}")]
        if command not in _COMMANDS_WITHOUT_DRIVERS:
            # A driver's name may contain "=", which `-c` would take for the end of the key.
            for index, (key, value) in enumerate(self._driver_overrides.items()):
                flags.append(f"--config-env={key}=AB_GIT_DRIVER_{index}")
                env[f"AB_GIT_DRIVER_{index}"] = value
        return run(
            ["git", *flags, *args],
            env={**env, **options.get("env", {})},
            cwd=options.get("cwd") or self.cwd,
            timeout=options.get("timeout", self._options.get("timeout", 60)),
            stdin=options.get("stdin", b""),
            checkpoint=options.get("checkpoint", lambda: None),
        )

    def run_checked(self, *args: str, **options: Unpack[CommandOptions]) -> ProcessResult:
        """Run git, and raise the error from `build_error` unless it succeeds."""
        result = self.run(*args, **options)
        if result.code:
            raise self.build_error(_find_subcommand(args), result)
        return result

    def get_output(self, *args: str, **options: Unpack[CommandOptions]) -> str:
        """Like `run_checked`, but return stdout, decoded as file names are and without its final newline."""
        return os.fsdecode(self.run_checked(*args, **options).out).removesuffix("\n")

    def build_error(self, command: str, result: ProcessResult) -> AbError:
        """Return the error for a failed command. A subclass may return another type."""
        cause = result.complaint or f"it exited with code {result.code}."
        return GitError(f"git {command} failed: {cause}", self._options.get("error_hint", f"Check {self.cwd}."))

    def resolve_commit(self, revision: str) -> str | None:
        """Return the id of the commit that `revision` names, or None if there is none."""
        return self.run("rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}").text or None

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        """Return whether the commit `ancestor` is reachable from `descendant`."""
        return self.run("merge-base", "--is-ancestor", "--end-of-options", ancestor, descendant).code == 0

    def has_author_identity(self) -> bool:
        """Return whether an author is configured, as opposed to guessed from the user and host names."""
        return self.run("-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT").code == 0

    @property
    def disabled_filters(self) -> set[str]:
        """The names of the configured filters that this runner does not run."""
        keys = (key for key in self._driver_overrides if key.startswith("filter."))
        return {key.removeprefix("filter.").rpartition(".")[0] for key in keys}

    @cached_property
    def _driver_overrides(self) -> dict[str, str]:
        if not self._is_hardened or self._options.get("allow_drivers"):
            return {}
        overrides = {}
        for entry in os.fsdecode(self.run("config", "-z", "--get-regexp", _DRIVER_KEY_PATTERN).out).split("\0")[:-1]:
            key, _, program = entry.partition("\n")
            if program.startswith("git-lfs "):  # without LFS, large files would be committed whole
                continue
            if key.startswith("merge."):
                overrides[key] = "git merge-file %A %O %B"
            else:
                overrides |= {key: "", f"{key.rpartition('.')[0]}.required": "false"}
        return overrides

    def _build_config(self) -> dict[str, str]:
        config: dict[str, str] = {}
        if self._is_hardened:
            config.update(_HARDENED_CONFIG)
            if not self._options.get("allow_maintenance"):
                config.update(_NO_MAINTENANCE_CONFIG)
        return {**config, **self._options.get("config", {})}

    def _build_env(self, command: str, *, network: bool) -> dict[str, str]:
        inherited = self._get_network_env() if network else self._base_env
        env = {name: value for name, value in inherited.items() if name not in _PATHSPEC_VARIABLES}
        env.update(NO_PROMPT_ENV, LC_ALL="C")
        if not self._options.get("allow_remote_helpers"):
            env["GIT_ALLOW_PROTOCOL"] = _ALLOWED_PROTOCOLS
        # check-ignore takes plain paths, and rejects every kind of magic including "literal".
        if not self._options.get("allow_pathspec_magic") and command != "check-ignore":
            env["GIT_LITERAL_PATHSPECS"] = "1"
        if self._is_hardened:
            # A relative PATH entry would find programs among the repository's files.
            directories = filter(os.path.isabs, env.get("PATH", os.defpath).split(os.pathsep))
            env.update(PATH=os.pathsep.join(directories) or os.defpath, GIT_OPTIONAL_LOCKS="0")
        return env


def _find_subcommand(args: Sequence[str]) -> str:
    remaining = iter(args)
    for argument in remaining:
        if argument in ("-c", "-C", "--git-dir", "--work-tree", "--namespace"):
            next(remaining, None)
        elif not argument.startswith("-"):
            return argument
    return ""
