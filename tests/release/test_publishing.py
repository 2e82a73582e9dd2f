"""The release script, the workflows, and the error on native Windows."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.install.workspace import MEMBERS, ROOT, VERSION, read_pyproject

ACTIONLINT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "allbeads-test-release/bin/actionlint")
RELEASE_VERSION = VERSION.removesuffix("+src")
MANIFEST = "contrib/agent-plugin/.codex-plugin/plugin.json"


def run_process(*argv, cwd=ROOT):
    return subprocess.run(argv, cwd=cwd, capture_output=True, text=True, check=False)


@pytest.fixture
def checkout(tmp_path):
    projects = [(directory / "pyproject.toml").relative_to(ROOT) for directory in [ROOT, *MEMBERS.values()]]
    for name in [*projects, MANIFEST, "scripts/release.py"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    return tmp_path


def run_release_script(checkout, tag):
    return run_process(sys.executable, checkout / "scripts/release.py", tag)


def test_suffix_is_removed_from_versions_and_pins(checkout):
    assert run_release_script(checkout, f"v{RELEASE_VERSION}").returncode == 0
    projects = [read_pyproject(path.parent)["project"] for path in checkout.rglob("pyproject.toml")]
    assert [project["version"] for project in projects] == [RELEASE_VERSION] * (len(MEMBERS) + 1)
    requirements = [Requirement(text) for project in projects for text in project.get("dependencies", ())]
    assert {str(requirement.specifier) for requirement in requirements if requirement.name in MEMBERS} == {
        f"=={RELEASE_VERSION}"
    }
    assert "+src" not in json.dumps(projects)


@pytest.mark.parametrize("tag", ["v99.0.0", RELEASE_VERSION, f"v{VERSION}", ""])
def test_mismatched_tag_is_rejected(checkout, tag):
    result = run_release_script(checkout, tag)
    assert (result.returncode, f"requires v{RELEASE_VERSION}." in result.stderr) == (1, True)


@pytest.mark.parametrize("name", ["plugins/views/pyproject.toml", MANIFEST])
def test_mismatched_version_is_reported_without_writing(checkout, name):
    (checkout / name).write_text((checkout / name).read_text().replace(RELEASE_VERSION, "0.0.1"))
    result = run_release_script(checkout, f"v{RELEASE_VERSION}")
    assert (result.returncode, name in result.stderr) == (1, True)
    assert read_pyproject(checkout)["project"]["version"] == VERSION


def test_workflows_pass_actionlint():
    if not ACTIONLINT.exists():
        pytest.skip("actionlint is not installed; run tests/release/install.sh")
    result = run_process(ACTIONLINT, ".github/workflows/ci.yml", ".github/workflows/release.yml")
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@pytest.mark.parametrize("script", read_pyproject(ROOT)["project"]["scripts"].values())
def test_native_windows_reports_unsupported_platform(script):
    """Simulates only sys.platform and the missing POSIX modules."""
    module, function = script.split(":")
    missing = "sys.modules.update(dict.fromkeys(['fcntl', 'pwd', 'termios', 'resource']))"
    program = f"import sys; {missing}; sys.platform = 'win32'; from {module} import {function}; {function}()"
    plain, as_json = (run_process(sys.executable, "-c", program, "ready", *flags) for flags in ([], ["--json"]))
    assert (plain.returncode, plain.stderr.startswith("error: AllBeads does not run on native Windows")) == (1, True)
    assert (as_json.returncode, "WSL" in json.loads(as_json.stdout)["error"]["hint"]) == (1, True)
