"""The `install` fixture, which adds a sample plugin to the test's environment."""

import importlib
import shutil
import sys
from textwrap import dedent

import pytest

PRELUDE = """\
import sys
from allbeads.hooks import hookimpl
from allbeads.protocols.commands import Command

def command(name, run, **options):
    return Command(name, "Samples", "A sample", run, lambda screen, result: screen.line(str(result)), **options)
"""


@pytest.fixture
def install(user, tmp_path, monkeypatch):
    """Return a function that installs a one-module distribution, visible to both `user.run` and `user.spawn`."""
    site = tmp_path / "site"
    site.mkdir()
    user.env["PYTHONPATH"] = str(site)
    monkeypatch.syspath_prepend(site)
    modules = set()

    def install(name, source="", **groups):
        """Each keyword is a group under `allbeads.`, with a list of names or a map of names to targets."""
        (site / f"{name}.py").write_text(PRELUDE + dedent(source))
        dist_info = site / f"{name}-1.0.dist-info"
        shutil.rmtree(dist_info, ignore_errors=True)
        shutil.rmtree(site / "__pycache__", ignore_errors=True)
        dist_info.mkdir()
        (dist_info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        with open(dist_info / "entry_points.txt", "w") as file:
            for group, entry_points in groups.items():
                targets = entry_points if isinstance(entry_points, dict) else dict.fromkeys(entry_points, name)
                file.writelines([f"[allbeads.{group}]\n", *(f"{key} = {value}\n" for key, value in targets.items())])
        modules.add(name)
        importlib.invalidate_caches()
        return site / f"{name}.py"

    yield install
    for name in modules:
        sys.modules.pop(name, None)
