"""Discovery of the files that the programs on PATH need, wherever they are installed.

Of an installation such as `~/.cargo`, only the subdirectories with programs and libraries are exposed, because
credentials are stored next to them.
"""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from glob import escape, glob
from typing import NamedTuple

from allbeads.host import Host
from allbeads.paths import is_within, resolve_symlinks


class _VersionManager(NamedTuple):
    """A tool that finds its data under HOME by default. The sandbox has a different HOME, so `variable` is set."""

    program: str
    variable: str
    default_root: str
    entries: tuple[str, ...]


SYSTEM_DIRECTORIES = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"),
    *("/etc", "/nix/store", "/gnu/store"),
)
_SHARED_DIRECTORIES = ("/tmp", "/var/tmp", "/run", "/opt", "/mnt", "/srv", "/dev", "/proc")
"""These hold unrelated data, so neither they nor their ancestors are ever exposed whole."""
_SHARED_HOME_DIRECTORIES = (".local/share", ".config", ".cache")
_PROGRAM_DIRECTORY_NAMES = ("bin", "sbin", "shims", "condabin", "libexec")
_PREFIX_ENTRIES = ("lib", "lib64", "libexec", "include", "share", "pyvenv.cfg")
_PREFIX_ENTRIES_BY_MARKER = frozendict(
    {
        "shims": ("bin", "shims", "versions", "version", "plugins", "installs", "pyenv.d", "rbenv.d", "nodenv.d"),
        "pkg/tool": ("pkg", "src", "api", "VERSION", "go.env"),  # Go
        "release": ("release", "conf", "jmods", "jre"),  # Java
        "bin/m2.conf": ("boot", "conf"),  # Maven
        "conda-meta": ("bin", "conda-meta", "ssl"),
        "Cellar": ("Cellar", "opt", "etc/ca-certificates", "etc/openssl@3"),  # Homebrew
        "bin/volta-shim": ("tools",),
    }
)
"""Additional entries of an installation prefix, by a path that identifies the kind of installation."""
_VERSION_MANAGERS = (
    _VersionManager(
        "rustup", "RUSTUP_HOME", ".rustup", ("toolchains", "settings.toml", "update-hashes", "downloads", "tmp")
    ),
    _VersionManager("uv", "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ("",)),
    _VersionManager("pyenv", "PYENV_ROOT", ".pyenv", ("versions", "version")),
    _VersionManager("volta", "VOLTA_HOME", ".volta", ("tools",)),
    _VersionManager("asdf", "ASDF_DATA_DIR", ".asdf", ("installs", "plugins")),
    _VersionManager("mise", "MISE_DATA_DIR", ".local/share/mise", ("installs",)),
)
_VERSION_VARIABLES = ("PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN")
_PROJECT_MARKERS = (".git", "pyproject.toml", "setup.py")
_CREDENTIAL_NAME_PATTERN = re.compile(
    r"(?i)\.env(?:\..*|rc)?|.*\.(?:env|key)|\.(?:npmrc|netrc|pypirc)|auth\.json"
    r"|(?:.*[._-])?(?:credentials?|secrets?|tokens?)(?:\.(?:json|toml|ya?ml|txt))?"
)
_QUOTED_PATH_PATTERN = re.compile(r"""['"](/[^'"\n]+)['"]""")


class Toolchains:
    """Collects the `readable_paths` and `env` that programs need, and the `credential_paths` to hide among them.

    Args:
        search_path: The value of PATH inside the sandbox.
        untrusted_paths: Directories that an agent may have written. No file or symbolic link in them is followed.
        secret_paths: Directories that stay hidden, except for virtual environments, `node_modules` and programs that
            are given by absolute path.
    """

    def __init__(
        self, host: Host, search_path: str, untrusted_paths: Sequence[str], secret_paths: Sequence[str]
    ) -> None:
        self.readable_paths: set[str] = set()
        self.credential_paths: set[str] = set()
        self.env = {name: host.env[name] for name in _VERSION_VARIABLES if name in host.env}
        self._home = os.path.realpath(host.paths.home)
        self._shared_directories = [
            *_SHARED_DIRECTORIES,
            *(os.path.join(self._home, name) for name in _SHARED_HOME_DIRECTORIES),
        ]
        self._untrusted_paths = untrusted_paths
        self._secret_paths = secret_paths
        self._visited_installations: set[tuple[str, bool]] = set()
        directories = list(filter(os.path.isabs, dict.fromkeys(search_path.split(os.pathsep))))
        self._search_path = os.pathsep.join(directories)
        for directory in directories:
            self._add_search_directory(directory)
        for manager in _VERSION_MANAGERS:
            self._add_version_manager(host, manager)
        user_base = os.path.join(self._home, ".local")
        if os.path.join(user_base, "lib") in self.readable_paths and glob(f"{escape(user_base)}/lib/python*"):
            self.env["PYTHONUSERBASE"] = user_base

    def add_program(self, name: str) -> None:
        """Add a program and its interpreter. An absolute `name` is exposed even inside a secret directory."""
        is_absolute = os.path.isabs(name)
        if "/" in name and not is_absolute:
            return
        path = name if is_absolute else shutil.which(name, path=self._search_path)
        if path and self._add_executable(path, allow_secret=is_absolute) and (interpreter := _read_interpreter(path)):
            self._add_executable(interpreter, allow_secret=is_absolute)

    def _add_version_manager(self, host: Host, manager: _VersionManager) -> None:
        root = host.env.get(manager.variable) or os.path.join(self._home, manager.default_root)
        if os.path.isdir(root) and shutil.which(manager.program, path=self._search_path):
            self.env[manager.variable] = root
            for entry in manager.entries:
                self._expose_path(os.path.join(root, entry))

    def _add_search_directory(self, directory: str) -> None:
        real_path = os.path.realpath(directory)
        if is_within(real_path, *SYSTEM_DIRECTORIES) and real_path != "/usr/local/bin":
            self._expose_path(directory)
            return
        is_environment = os.path.isfile(f"{real_path}/../pyvenv.cfg") or real_path.endswith("/node_modules/.bin")
        if not self._expose_path(directory, allow_secret=is_environment):
            return
        self._add_installation(real_path, allow_secret=is_environment, allow_secret_sources=False)
        with suppress(OSError), os.scandir(real_path) as entries:
            for entry in entries:
                if entry.is_symlink() and "/" in os.readlink(entry.path):
                    self._add_executable(entry.path, allow_secret=False)

    def _add_executable(self, path: str, *, allow_secret: bool) -> bool:
        """Expose an executable and its installation. Return False if it is not executable or may not be exposed."""
        is_executable = os.path.isfile(path) and os.access(path, os.X_OK)
        if not (is_executable and self._expose_path(path, allow_secret=allow_secret)):
            return False
        real_path, symlinks = resolve_symlinks(path)
        # The links count too: a virtual environment's `python` is a link to another installation.
        for file_path in filter(os.path.isfile, (real_path, *symlinks)):
            directory = os.path.dirname(file_path)
            self._add_installation(directory, allow_secret=allow_secret, allow_secret_sources=allow_secret)
        return True

    def _add_installation(self, directory: str, *, allow_secret: bool, allow_secret_sources: bool) -> None:
        """Expose the libraries and data of the programs in `directory`.

        `allow_secret_sources` is the `allow_secret` for a Python environment's base interpreter and editable installs.
        """
        key = (directory, allow_secret_sources)
        if key in self._visited_installations or is_within(directory, *SYSTEM_DIRECTORIES):
            return
        self._visited_installations.add(key)
        project_directory, node_modules, _ = f"{directory}/".partition("/node_modules/")
        if node_modules:
            self._expose_path(project_directory + node_modules, allow_secret=allow_secret)
            return
        prefix, name = os.path.split(directory)
        if name not in _PROGRAM_DIRECTORY_NAMES or not self._expose_path(directory, allow_secret=allow_secret):
            return
        if prefix == self._home:  # the siblings of ~/bin are not part of an installation
            return
        entries = list(_PREFIX_ENTRIES)
        for marker, extra_entries in _PREFIX_ENTRIES_BY_MARKER.items():
            if os.path.exists(os.path.join(prefix, marker)):
                entries += extra_entries
        for entry in entries:
            self._expose_path(os.path.join(prefix, entry), allow_secret=allow_secret)
        self._add_python_environment(prefix, allow_secret=allow_secret_sources)

    def _add_python_environment(self, prefix: str, *, allow_secret: bool) -> None:
        """Expose a virtual environment's base interpreter and the sources of its editable installs."""
        for line in _read_lines(os.path.join(prefix, "pyvenv.cfg")):
            key, _, value = map(str.strip, line.partition("="))
            if key == "home" and self._expose_path(value, allow_secret=allow_secret):
                base_directory = os.path.realpath(value)
                self._add_installation(base_directory, allow_secret=allow_secret, allow_secret_sources=allow_secret)
        for source in _list_editable_sources(prefix):
            for path in _list_importable_paths(source):
                self._expose_path(path, allow_secret=allow_secret)

    def _expose_path(self, path: str, *, allow_secret: bool = False) -> bool:
        """Add `path` to `readable_paths` if that is safe, and return whether it is."""
        if not (os.path.isabs(path) and os.path.exists(path)):
            return False
        real_path, symlinks = resolve_symlinks(path)
        if any(is_within(directory, real_path) for directory in self._shared_directories):
            return False
        if any(is_within(traversed, *self._untrusted_paths) for traversed in (real_path, *symlinks)):
            return False
        if not allow_secret and is_within(real_path, *self._secret_paths):
            return False
        if path not in self.readable_paths and not is_within(real_path, *SYSTEM_DIRECTORIES):
            self.credential_paths.update(_find_credential_files(real_path))
        self.readable_paths.add(path)
        return True


def _read_interpreter(script_path: str) -> str | None:
    """Return the absolute path in the script's shebang line, if it has one."""
    with suppress(OSError), open(script_path, "rb") as file:
        line = file.readline(512)
        argv = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
        if argv and os.path.isabs(argv[0]):
            return argv[0]
    return None


def _list_editable_sources(prefix: str) -> list[str]:
    site_packages = f"{escape(prefix)}/lib/python*/site-packages"
    sources = [line for path in glob(f"{site_packages}/*.pth") for line in _read_lines(path)]
    for finder_path in glob(f"{site_packages}/__editable__*finder.py"):  # written by setuptools for a flat layout
        for line in _read_lines(finder_path):
            if line.startswith("MAPPING"):
                sources += [path + suffix for path in _QUOTED_PATH_PATTERN.findall(line) for suffix in ("", ".py")]
    return list(filter(os.path.isabs, sources))


def _list_importable_paths(source: str) -> list[str]:
    """Return `source`, or only its modules and packages if it is the root of a project."""
    if not any(os.path.exists(os.path.join(source, marker)) for marker in _PROJECT_MARKERS):
        return [source]
    packages = map(os.path.dirname, glob(f"{escape(source)}/*/__init__.py"))
    return [*glob(f"{escape(source)}/*.py"), *packages]


def _find_credential_files(directory: str) -> list[str]:
    try:
        paths = [
            os.path.join(directory, name) for name in os.listdir(directory) if _CREDENTIAL_NAME_PATTERN.fullmatch(name)
        ]
    except OSError:
        return []
    return [
        path for path in paths if os.path.isfile(path) and not os.path.islink(path) and not os.access(path, os.X_OK)
    ]


def _read_lines(path: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(1 << 20)).splitlines()
    except OSError:
        return []
