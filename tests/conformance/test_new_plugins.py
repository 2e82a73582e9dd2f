"""`ab plugins new`: the scaffold of each plugin kind builds, installs and passes its own tests."""

import os
import subprocess
import sys

import pytest

from allbeads.testing import Result
from allbeads_setup.scaffold.kinds import PLUGIN_KINDS


def run_python(user, *args):
    env = user.env | {"UV_NO_CACHE": "1"}
    argv = [sys.executable, *map(str, args)]
    result = subprocess.run(argv, env=env, cwd=user.home, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return Result(0, result.stdout, result.stderr)


def test_every_scaffold_installs_and_passes_its_tests(user, tmp_path):
    directories = [user.json("plugins", "new", f"my-{kind}", "--kind", kind)["path"] for kind in PLUGIN_KINDS]
    # One process builds all the wheels, with the backend that each package names.
    build_script = (
        "import os, sys, hatchling.build\n"
        "for path in sys.argv[2:]: os.chdir(path); hatchling.build.build_wheel(sys.argv[1])"
    )
    run_python(user, "-c", build_script, tmp_path / "wheels", *directories)
    install = ["-m", "uv", "pip", "install", "--python", sys.executable, "--offline", "--no-deps"]
    run_python(user, *install, "--target", tmp_path / "site", *(tmp_path / "wheels").iterdir())
    user.env["PYTHONPATH"] = str(tmp_path / "site")

    plugins = {plugin["name"]: plugin for plugin in user.spawn("plugins", "list", "--json").json}
    for name, kind in PLUGIN_KINDS.items():
        assert (kind.hook in plugins[f"my-{name}"]["hooks"], plugins[f"my-{name}"]["error"]) == (True, None)

    user.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options = ["-c", os.path.join(directories[0], "pyproject.toml"), "--basetemp", tmp_path / "inner", "--tb=short"]
    report = run_python(user, "-m", "pytest", "-v", "--rootdir", user.home, *options, *directories).out
    for kind in PLUGIN_KINDS:
        lines = [line for line in report.splitlines() if f"test_my_{kind}.py::" in line]
        assert lines
        if kind != "sandbox" or os.environ.get("AB_TESTS_MUST_RUN"):
            assert all("PASSED" in line for line in lines)


@pytest.mark.parametrize("name", ["", "9lives", "a b", "../up", "x-", "é", "x" * 31])
def test_invalid_name_rejected(user, name):
    assert user.run("plugins", "new", name).code == 2
    assert not list(user.home.glob("allbeads-*"))


@pytest.mark.parametrize(
    ("name", "kind"), [("storage", "gate"), ("ready", "command"), ("scope", "gate"), ("git", "source")]
)
def test_conflicting_name_rejected(user, name, kind):
    result = user.run("plugins", "new", name, "--kind", kind)
    assert (result.code, "already" in result.err) == (1, True)


def test_existing_directory_not_overwritten(user):
    assert "allbeads-no-fixme" in user.run("plugins", "new", "No_Fixme", "--kind", "Gate").out
    readme = user.home / "allbeads-no-fixme" / "README.md"
    readme.write_text("Mine")
    assert "already there" in user.run("plugins", "new", "allbeads-no-fixme").err
    assert readme.read_text() == "Mine"
