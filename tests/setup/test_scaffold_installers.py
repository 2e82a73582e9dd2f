"""The install command that `ab plugins new` prints."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

from allbeads_setup.scaffold.installers import build_install_command

PYPROJECT = """\
[project]
name = "{name}"
version = "1"
optional-dependencies.test = []
scripts.{name} = "{name}:main"

[tool.hatch.build]
dev-mode-dirs = ["."]

[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
# Builds with this environment's hatchling, so that no index is needed.
BACKEND = f"import sys; sys.path += {sys.path!r}\nfrom hatchling.build import build_editable, build_wheel\n"


def test_uv_receipt_keeps_every_requirement(tmp_path):
    for name in ("main", "earlier", "added"):
        (tmp_path / f"{name} dir" / name).mkdir(parents=True)
        (tmp_path / f"{name} dir" / name / "__init__.py").touch()
        (tmp_path / f"{name} dir/pyproject.toml").write_text(PYPROJECT.format(name=name))
        (tmp_path / f"{name} dir/backend.py").write_text(BACKEND)
    env = {
        "HOME": str(tmp_path),
        "PATH": os.environ["PATH"],
        "UV_OFFLINE": "1",
        "UV_TOOL_DIR": str(tmp_path / "tools"),
        "UV_PYTHON": sys.executable,
    }
    prefix = tmp_path / "tools/main"

    def run_uv(*arguments):
        subprocess.run([sys.executable, "-m", *arguments], env=env, cwd=tmp_path / "added dir", check=True)
        return tomllib.loads((prefix / "uv-receipt.toml").read_text())["tool"]

    options = ["--with", str(tmp_path / "earlier dir"), "--find-links", str(tmp_path / "main dir")]
    before = run_uv("uv", "tool", "install", f"{tmp_path}/main dir[test]", *options)
    added = {"name": "added", "extras": ["test"], "editable": str(tmp_path / "added dir")}
    for _ in range(2):
        after = run_uv(*build_install_command(prefix, sys.executable, "added", ".[test]"))
        assert after == before | {"requirements": [*before["requirements"], added]}


def test_git_revision_is_kept(tmp_path):
    requirement = '{ name = "allbeads", git = "https://example.com/ab.git?subdirectory=x&rev=v1%2Fa" }'
    (tmp_path / "uv-receipt.toml").write_text(f"tool.requirements = [{requirement}]")
    command = build_install_command(tmp_path, "python", "added", ".")
    assert command[3] == "allbeads @ git+https://example.com/ab.git@v1/a#subdirectory=x"


def test_pipx_environment_uses_inject(tmp_path):
    (tmp_path / "pipx_metadata.json").write_text("{}")
    assert build_install_command(tmp_path, "python", "added", ".") == [
        "pipx",
        "inject",
        "--editable",
        tmp_path.name,
        ".",
    ]


def test_new_plugin_does_not_depend_on_an_allbeads_release(user):
    path = Path(user.json("plugins", "new", "sample", "--kind", "phase")["path"], "pyproject.toml")
    project = tomllib.loads(path.read_text())["project"]
    assert project["dependencies"] == ["trio"]
    assert list(project["entry-points"]["allbeads.requires"]) == ["federation"]
    assert list(project["entry-points"]["allbeads.api"]) == ["1"]
