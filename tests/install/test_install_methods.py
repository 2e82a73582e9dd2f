"""The installation methods in docs/install.md, with decoys available: empty, newer packages with our names."""

import json
import shutil
import zipfile
from functools import partial

import pytest

from allbeads.testing import bead
from tests.install.wheels import UV, copy_working_tree, get_installed_versions, run_checked
from tests.install.workspace import DEFAULT_MEMBERS, MEMBERS, VERSION

DECOY_VERSION = "99.0"


def write_decoy(directory, name):
    stem = f"{name.replace('-', '_')}-{DECOY_VERSION}"
    with zipfile.ZipFile(directory / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {DECOY_VERSION}\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")


@pytest.fixture
def run_with_decoys(tmp_path, wheelhouse):
    """Run a program with the machine's index settings, plus the decoys."""
    decoys = tmp_path / "decoys"
    decoys.mkdir()
    for name in ["allbeads", *MEMBERS]:
        write_decoy(decoys, name)
    env = wheelhouse.env | wheelhouse.runtime_env
    env |= {
        "PIP_FIND_LINKS": f"{decoys} {env.get('PIP_FIND_LINKS', '')}".strip(),
        "UV_FIND_LINKS": ",".join(filter(None, [str(decoys), env.get("UV_FIND_LINKS")])),
        "UV_TOOL_DIR": str(tmp_path / "tools"),
        "UV_TOOL_BIN_DIR": str(tmp_path / "bin"),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }
    return lambda *argv, cwd=tmp_path: run_checked(*argv, cwd=cwd, env=env)


@pytest.fixture
def clone(tmp_path):
    return copy_working_tree(tmp_path / "clone")


@pytest.fixture
def venv(tmp_path, wheelhouse):
    """An environment with only the third-party dependencies, so that pip resolves and builds just AllBeads."""
    path = wheelhouse.create_environment(tmp_path / "venv", "allbeads", "pip", "hatchling")
    wheelhouse.run_uv("pip", "uninstall", "--python", path, *get_installed_versions(path))
    assert get_installed_versions(path) == {}
    return path


@pytest.fixture
def pip_install(run_with_decoys, venv):
    """Skips build isolation for speed; the wheelhouse and test_uv_tool check the declared build requirements."""
    return partial(run_with_decoys, venv / "bin/pip", "install", "--no-compile", "--no-build-isolation")


@pytest.fixture
def check_installation(user, wheelhouse):
    def check(environment, programs=None):
        assert get_installed_versions(environment) == dict.fromkeys(["allbeads", *DEFAULT_MEMBERS], VERSION)
        user.write_store("api", bead("api-1"), bead("api-2", "api-1"))

        def run_json(*arguments):
            return json.loads(
                wheelhouse.run_program(user, programs or environment, *arguments, "--json", cwd=user.home / "api")
            )

        assert [ready_bead["id"] for ready_bead in run_json("ab", "ready")] == ["api-1"]
        plugins = run_json("allbeads", "plugins", "list")
        assert {plugin["distribution"]: plugin["error"] for plugin in plugins} == dict.fromkeys(DEFAULT_MEMBERS)

    return check


def test_pip_from_clone(pip_install, clone, venv, check_installation):
    pip_install(".", cwd=clone)
    shutil.rmtree(clone)
    check_installation(venv)


def test_pip_from_git_url(run_with_decoys, pip_install, clone, venv, check_installation):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Everything"]):
        run_with_decoys(*git, *arguments, cwd=clone)
    pip_install(f"git+{clone.as_uri()}")
    shutil.rmtree(clone)
    check_installation(venv)


def test_pip_from_built_wheels(pip_install, wheelhouse, venv, check_installation):
    pip_install("--find-links", wheelhouse.dist, f"allbeads=={VERSION}")
    check_installation(venv)

    # Control: without the version pins, pip installs a decoy.
    pip_install("--no-index", "--upgrade", "--find-links", wheelhouse.dist, "allbeads-kernel")
    assert get_installed_versions(venv)["allbeads-kernel"] == DECOY_VERSION


def test_uv_tool(run_with_decoys, wheelhouse, clone, tmp_path, check_installation):
    environment = tmp_path / "tools" / "allbeads"
    wheelhouse.share_bytecode(environment)
    run_with_decoys(UV, "tool", "install", ".", cwd=clone)
    shutil.rmtree(clone)
    check_installation(environment, programs=tmp_path)

    # Control: without the version pins, uv installs a decoy.
    run_with_decoys(UV, "pip", "install", "--python", environment, "--no-index", "--upgrade", "allbeads-kernel")
    assert get_installed_versions(environment)["allbeads-kernel"] == DECOY_VERSION
