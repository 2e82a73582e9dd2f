"""The MkDocs configuration and hooks, on sample pages. `make site` builds the real documentation."""

import re
from importlib import import_module
from importlib.util import find_spec

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.exceptions import Abort

from tests.install.workspace import ROOT

PAGES = {"README.md": "# Top\n[A](docs/a.md#part) [the code](code.py)", "code.py": "", "docs/a.md": "# A\n## Part\n"}


def build_site(directory, changes, nav=("index.md", "a.md")):
    (directory / "docs").mkdir()
    for name, text in (PAGES | changes).items():
        (directory / name).write_text(text)
    directories = {"docs_dir": str(directory / "docs"), "site_dir": str(directory / "site")}
    build(load_config(str(ROOT / "mkdocs.yml"), nav=list(nav), **directories))


def test_readme_is_index_page_with_only_local_assets(tmp_path):
    build_site(tmp_path, {})
    page = (tmp_path / "site/index.html").read_text()
    assert '<a href="a.html#part">A</a> the code' in page
    asset_paths = re.findall(r'<(?:script|link|img)\b[^>]*?(?:src|href)="([^"]+)"', page)
    assert asset_paths and all((tmp_path / "site" / name).is_file() for name in asset_paths)


def test_api_reference_covers_kernel_and_every_api_module(tmp_path):
    for name in ("kernel", "plugins"):
        (tmp_path / name).symlink_to(ROOT / name)
    build_site(tmp_path, {"docs/api.md": "# API\n"}, nav=["index.md", "a.md", "api.md"])

    packages = {path.name for path in ROOT.glob("plugins/**/src/allbeads_*")}
    modules = [f"{package}.api" for package in packages if find_spec(f"{package}.api")]
    assert "allbeads_federation.api" in modules
    expected_names = {module: import_module(module).__all__ for module in modules}
    expected_names |= {"allbeads.hooks": ["hookimpl", "Hooks.ab_gates"], "allbeads.protocols.gates": ["Gate.check"]}
    index_page = (tmp_path / "site/api.html").read_text()
    for module, names in expected_names.items():
        assert f'href="api/{module}.html"' in index_page
        page = (tmp_path / f"site/api/{module}.html").read_text()
        assert [name for name in names if f'id="{module}.{name}"' not in page] == []


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"docs/b.md": "# B"}, "b.md"),
        ({"README.md": "[A](a.md)"}, "missing/a.md"),
        ({"README.md": "[A](docs/a.md#gone)"}, "#gone"),
        ({"README.md": "[code](gone.py)"}, "gone.py"),
    ],
)
def test_broken_link_or_unlisted_page_fails_build(tmp_path, caplog, changes, expected_message):
    with pytest.raises(Abort):
        build_site(tmp_path, changes)
    assert expected_message in caplog.text
