"""Every hook has documentation, a conformance suite that the bundled plugins run, a caller and an implementation."""

import inspect
import re
from annotationlib import Format
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from allbeads.hooks import GROUPS, Hooks
from allbeads_setup.scaffold.kinds import PLUGIN_KINDS

ROOT = Path(__file__).parents[2]
HOOKS = [name for name in vars(Hooks) if name.startswith("ab_")]
SECTIONS = dict(part.split("\n", 1) for part in (ROOT / "docs/hooks.md").read_text().split("\n## ")[1:])


@cache
def read_sources(*patterns):
    paths = [path for pattern in patterns for path in ROOT.glob(pattern) if "testing" not in path.parts[-3:]]
    return "\n".join(path.read_text() for path in paths)


def test_docs_list_every_hook_and_plugin_kind():
    assert list(SECTIONS) == list(GROUPS) == HOOKS
    assert [kind for kind in PLUGIN_KINDS if f"`{kind}`" not in (ROOT / "docs/plugins.md").read_text()] == []


@pytest.mark.parametrize("hook", HOOKS)
def test_hook_has_docs_suite_caller_and_implementation(hook):
    spec = inspect.signature(getattr(Hooks, hook), annotation_format=Format.STRING)
    signature = re.sub(r"'|self(, )?", "", str(spec))
    assert f"`{hook}{signature}`" in SECTIONS[hook]
    documented = re.search(r"Group `(.+?)`, types `(.+?)`, suite `(\w+)\.(\w+)`", SECTIONS[hook])
    group, types, module, suite = documented.groups()
    assert group == GROUPS[hook]
    assert hasattr(import_module(types), re.search(r"-> (?:list\[)?(\w+)", signature)[1])

    assert hasattr(import_module(f"allbeads.testing.conformance.{module}"), suite)
    assert re.search(
        rf"[(.]{suite}\b", read_sources("tests/conformance/test_bundled_plugins.py", "tests/redis/test_backend.py")
    )

    assert re.search(
        rf'\.(call|collect|_load_hook)\w*\(\s*("|Hooks\.){hook}\b',
        read_sources("kernel/src/**/*.py", "plugins/**/src/**/*.py"),
    )
    assert entry_points(group=group)
