"""Builds the wheels once for each test run, and creates virtual environments from them."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from allbeads.files import file_lock
from tests.install.workspace import MEMBERS, ROOT, VERSION

UV = find_uv_bin()
SITE_PACKAGES = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"


def run_checked(*argv, cwd=None, env=None):
    result = subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True, timeout=600, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def copy_working_tree(directory):
    """Copy the working tree, including uncommitted changes, to `directory`."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    listing = run_checked("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    return directory


class Wheelhouse:
    """The workspace's built wheels, with pinned third-party dependencies in uv's cache."""

    def __init__(self, directory):
        self.directory, self._pins = directory, directory / "pins.txt"
        self.runtime_env = {"PYTHONPYCACHEPREFIX": str(directory / "bytecode")}
        """Environment variables for processes in the virtual environments."""
        excluded_variables = ("VIRTUAL_ENV", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
        self.env = {name: value for name, value in os.environ.items() if name not in excluded_variables}
        self.env["UV_PYTHON"] = sys._base_executable

    @property
    def dist(self):
        return next(self.directory.glob("dist-*"))

    def build(self):
        """Build the wheels and cache their dependencies. The source copy is deleted, so no wheel can depend on it."""
        with file_lock(str(self.directory), 900):
            if not self._pins.exists():
                # uv caches a wheel by directory and name, so a reused directory would install stale code.
                if not any(self.directory.glob("dist-*")):
                    tempfile.mkdtemp(prefix="dist-", dir=self.directory)
                source = copy_working_tree(self.directory / "source")
                self.run_uv("build", "--all-packages", "--wheel", "--out-dir", self.dist, cwd=source)
                shutil.rmtree(source)
                full_environment = self.create_environment(self.directory / "all-packages")
                requirements = [f"allbeads[all]=={VERSION}", "pytest", "pip", "hatchling"]
                self.run_uv("pip", "install", "--python", full_environment, "--find-links", self.dist, *requirements)
                self._pins.write_text(self.run_uv("pip", "freeze", "--python", full_environment))
        return self

    def run_uv(self, *arguments, cwd=None):
        return run_checked(UV, *arguments, cwd=cwd or self.directory, env=self.env)

    def create_environment(self, path, *requirements):
        """Create a virtual environment at `path` with `requirements` and their dependencies, from uv's cache."""
        self.run_uv("venv", "--clear", path)
        self.share_bytecode(path)
        if requirements:
            self.install_packages(path, *requirements)
        return path

    def install_packages(self, path, *requirements):
        offline = ["--offline", "--find-links", self.dist, "--constraint", self._pins]
        self.run_uv("pip", "install", "--python", path, *offline, *requirements)

    def share_bytecode(self, path):
        """Share one bytecode cache between environments; their hard-linked files have equal mtimes and sizes."""
        shared_cache = self.directory / "compiled"
        environment_cache = self.directory / "bytecode" / (path / SITE_PACKAGES).relative_to("/")
        for directory in (shared_cache, environment_cache.parent):
            directory.mkdir(parents=True, exist_ok=True)
        if not environment_cache.exists():
            environment_cache.symlink_to(shared_cache)

    def run_program(self, user, path, program, *arguments, cwd=None):
        """Run `program` from the environment at `path` as `user`, without this checkout's .venv on PATH."""
        path_entries = [
            entry for entry in os.environ["PATH"].split(os.pathsep) if entry != os.path.dirname(sys.executable)
        ]
        env = user.env | self.runtime_env | {"PATH": os.pathsep.join([str(path / "bin"), *path_entries])}
        return run_checked(path / "bin" / program, *arguments, cwd=cwd or user.cwd, env=env)


def get_installed_versions(environment):
    """Return the version of each AllBeads distribution in `environment`."""
    pairs = (directory.stem.split("-") for directory in Path(environment, SITE_PACKAGES).glob("allbeads*.dist-info"))
    return {name.replace("_", "-"): version for name, version in pairs}


def get_installed_members(environment):
    return get_installed_versions(environment).keys() & MEMBERS.keys()


@pytest.fixture(scope="session")
def wheelhouse(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    directory = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "wheelhouse"
    directory.mkdir(exist_ok=True)
    return Wheelhouse(directory).build()
