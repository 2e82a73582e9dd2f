"""The Linux sandbox, which uses Bubblewrap."""

import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress

from allbeads.errors import AbError, NotFoundError
from allbeads.files import compute_short_hash, private_folder, read_text, replace_file
from allbeads.hooks import hookimpl
from allbeads.host import Host
from allbeads.paths import is_within, resolve_symlinks
from allbeads.process import run
from allbeads.protocols.sandboxes import Launch, Sandbox, Walls
from allbeads_sandbox import git
from allbeads_sandbox.mounts import Access, MountTable
from allbeads_sandbox.toolchains import SYSTEM_DIRECTORIES, Toolchains
from allbeads_sandbox.watchdog import wrap_with_watchdog

# Root is mapped to another id, because Claude Code refuses to run unattended as root.
_UID = os.getuid() or 1000
_GID = os.getgid() or 1000
_ISOLATION_FLAGS = (
    *("--unshare-all", "--share-net", "--unshare-user", "--uid", str(_UID), "--gid", str(_GID)),
    # No --new-session: the watchdog detaches from the terminal, and needs the sandbox in its process group.
    *("--die-with-parent", "--cap-drop", "ALL"),
    *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"),
)
_EXTRA_SYSTEM_PATHS = ("/etc/resolv.conf", "/etc/hosts", "/etc/localtime", "/sys/devices/system/cpu")
"""These are outside `SYSTEM_DIRECTORIES`, or may be symbolic links that point outside them."""
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")


class Bubblewrap:
    """Isolates a program's file system and processes. The network is shared."""

    name = "bubblewrap"
    isolates = True

    def __init__(self, host: Host) -> None:
        self._host = host

    def check(self) -> None:
        """Raise AbError unless Bubblewrap is installed and can create a sandbox."""
        argv = [self._find_executable(), *_ISOLATION_FLAGS, *self._create_system_mounts().build_arguments()]
        result = run([*argv, "--", "/bin/sh", "-c", ":"], env={}, cwd="/", timeout=30)
        if result.code:
            raise AbError(
                f"Bubblewrap can't run here: {result.complaint}",
                "Allow it to create user namespaces, which AppArmor or a container may forbid.",
            )

    def wrap(self, launch: Launch, walls: Walls) -> Launch:
        """Return the command that runs `launch` with access to only the system, its toolchains and `walls`."""
        # Untrusted paths are those that an agent may have written. That includes a reviewer's read-only worktree.
        real_cwd = os.path.realpath(launch.cwd)
        untrusted_paths = [os.path.realpath(path) for path in (walls.home, *walls.writable)]
        untrusted_paths += [path for path in map(os.path.realpath, walls.readable) if is_within(real_cwd, path)]
        secret_paths = [os.path.realpath(path) for path in walls.secret]
        # If the working directory is itself secret, only `walls` may expose parts of it, not a toolchain.
        excluded_paths = [*untrusted_paths, real_cwd] if real_cwd in secret_paths else untrusted_paths
        toolchains = Toolchains(self._host, launch.env.get("PATH", os.defpath), excluded_paths, secret_paths)
        for program in walls.programs:
            toolchains.add_program(program)

        mounts = self._create_system_mounts()
        certificate_paths = [launch.env[name] for name in _CERTIFICATE_VARIABLES if launch.env.get(name)]
        for path in (*toolchains.readable_paths, *certificate_paths):
            mounts.add_rule(path, "read")
        for path in (self._host.paths.home, *toolchains.credential_paths, *secret_paths):
            if os.path.realpath(path) not in ("/", "/tmp"):
                mounts.add_rule(path, "hide")
        self._add_requested_mounts(mounts, walls, untrusted_paths)
        passwd = _build_passwd(launch.env.get("USER", "agent"), walls.home)
        mounts.replace_file("/etc/passwd", self._write_cached_file(passwd))

        argv = [self._find_executable(), *_ISOLATION_FLAGS, *mounts.build_arguments()]
        argv += ["--remount-ro", "/", "--chdir", launch.cwd, "--", *launch.argv]
        return Launch(wrap_with_watchdog(argv), {**toolchains.env, "HOME": walls.home, **launch.env}, launch.cwd)

    def _find_executable(self) -> str:
        if not (path := shutil.which("bwrap", path=self._host.env.get("PATH"))):
            raise NotFoundError("Bubblewrap is not installed.", "Install the package `bubblewrap`. It needs Linux.")
        return os.path.abspath(path)

    def _create_system_mounts(self) -> MountTable:
        mounts = MountTable(self._write_cached_file(""))
        for path in (*SYSTEM_DIRECTORIES, *_EXTRA_SYSTEM_PATHS):
            mounts.add_rule(path, "read")
        if os.getuid() == 0:  # root still owns its files inside the sandbox, under the mapped id
            for path in _find_restricted_paths("/etc", depth=2):
                mounts.add_rule(path, "hide")
        return mounts

    def _add_requested_mounts(self, mounts: MountTable, walls: Walls, untrusted_paths: Sequence[str]) -> None:
        rules: list[tuple[str, Access]] = [(path, "write") for path in (walls.home, *walls.writable)]
        rules += [(path, "read") for path in walls.readable]
        for path, access in rules:
            if symlinks := _find_untrusted_symlinks(path, untrusted_paths):
                raise AbError(f"{symlinks[0]} is a link that an agent may have made.", "Remove it.")
            mounts.add_rule(path, access)
        for directory in {*walls.readable, *(os.path.join(path, ".git") for path in walls.readable)}:
            if git.is_git_directory(directory) and not _find_untrusted_symlinks(directory, untrusted_paths):
                self._add_git_directory(mounts, os.path.realpath(directory), untrusted_paths)

    def _add_git_directory(self, mounts: MountTable, directory: str, untrusted_paths: Sequence[str]) -> None:
        if directory in untrusted_paths:
            return
        for path in (directory, *git.list_worktree_configs(directory)):
            mounts.add_rule(path, "hide")
        # An agent can create a fake git directory whose entries point anywhere.
        is_trusted = not is_within(directory, *untrusted_paths)
        for path in git.list_readable_paths(directory):
            if is_trusted or is_within(os.path.realpath(path), directory):
                mounts.add_rule(path, "read")
        sanitized_config = self._write_cached_file(git.build_sanitized_config(self._host, directory))
        mounts.replace_file(os.path.join(directory, "config"), sanitized_config)

    def _write_cached_file(self, text: str) -> str:
        """Return the path of a content-addressed file that contains `text`."""
        path = os.path.join(private_folder(os.path.join(self._host.paths.cache, "sandbox")), compute_short_hash(text))
        if not os.path.exists(path):
            replace_file(path, text.encode())
        return path


def _find_untrusted_symlinks(path: str, untrusted_paths: Sequence[str]) -> list[str]:
    _, symlinks = resolve_symlinks(path)
    return [symlink for symlink in symlinks if is_within(symlink, *untrusted_paths)]


def _build_passwd(user_name: str, home: str) -> str:
    # Java, ssh and others read the home directory from this file, and fail if the user is not in it.
    return f"{user_name}:x:{_UID}:{_GID}::{home}:/bin/sh\n{read_text('/etc/passwd')}"


def _find_restricted_paths(directory: str, depth: int) -> list[str]:
    """Return the entries that are not world-readable, descending `depth` levels."""
    paths = []
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if entry.is_symlink():
                continue
            if not entry.stat().st_mode & stat.S_IROTH:
                paths.append(entry.path)
            elif depth and entry.is_dir():
                paths += _find_restricted_paths(entry.path, depth - 1)
    return paths


@hookimpl
def ab_sandboxes(host: Host) -> list[Sandbox]:
    """Return the `bubblewrap` sandbox."""
    return [Bubblewrap(host)]
