"""MkDocs hooks that add the repository root's pages and the API reference to the site.

Links are rewritten so that the same Markdown works both on the site and in a clone.
"""

import ast
import os
import re
from pathlib import Path
from typing import Any, override

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

_ROOT_PAGES = {
    "index.md": "README.md",
    "changelog.md": "CHANGELOG.md",
    "contributing.md": "CONTRIBUTING.md",
    "security.md": "SECURITY.md",
    "working-here.md": "AGENTS.md",
    "contrib.md": "contrib/README.md",
}
_API_INDEX_PAGE = "api.md"
_CODE_OR_LINK = re.compile(r"(?ms)^```.*?^```|\[(?P<text>[^\]]*)\]\((?P<path>[^):#\s]+)(?P<anchor>#[^)]*)?\)")


class UnpackedConstants(griffe.Extension):
    """Adds the constants that a module assigns by tuple unpacking, which Griffe omits."""

    @override
    def on_module_instance(self, *, node: ast.AST | griffe.ObjectNode, mod: griffe.Module, **kwargs: Any) -> None:
        statements = node.body if isinstance(node, ast.Module) else []
        targets = [target for item in statements if isinstance(item, ast.Assign) for target in item.targets]
        for target in targets:
            for element in target.elts if isinstance(target, ast.Tuple) else []:
                if isinstance(element, ast.Name):
                    mod.set_member(element.id, griffe.Attribute(element.id, lineno=element.lineno))


def list_api_modules(root: Path) -> list[str]:
    """Return the names of the kernel's public modules and of the plugins' `api` modules in the repository `root`."""
    kernel_paths = (root / "kernel/src").glob("allbeads/**/[!_]*.py")
    kernel_modules = [".".join(path.relative_to(root / "kernel/src").with_suffix("").parts) for path in kernel_paths]
    plugin_paths = [*root.glob("plugins/*/src/*/api.py"), *root.glob("plugins/*/*/src/*/api.py")]
    return sorted(kernel_modules) + sorted(f"{path.parent.name}.api" for path in plugin_paths)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the root's pages, and a page for each API module that mkdocstrings fills in."""
    root = Path(config.docs_dir).parent
    for name, source in _ROOT_PAGES.items():
        if (root / source).exists():
            files.append(File.generated(config, name, abs_src_path=str(root / source)))
    for module in list_api_modules(root):
        files.append(File.generated(config, f"api/{module}.md", content=f"---\ntitle: {module}\n---\n::: {module}\n"))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Rewrite the page's relative links, and append the list of modules to the API reference's index page."""
    docs_directory = Path(config.docs_dir)
    site_paths = {Path(file.abs_src_path): file.src_uri for file in files if file.abs_src_path}

    def rewrite_link(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        target = Path(os.path.normpath(Path(page.file.abs_src_path or "").parent / match["path"]))
        if target in site_paths:
            relative_path = os.path.relpath(site_paths[target], os.path.dirname(page.file.src_uri) or ".")
            return f"[{match['text']}]({relative_path}{match['anchor'] or ''})"
        if target.exists() and not target.is_relative_to(docs_directory):
            return match["text"]  # a source file, which is not part of the site
        return f"[{match['text']}](missing/{match['path']})"  # fails the build even if the site has that path

    markdown = _CODE_OR_LINK.sub(rewrite_link, markdown)
    if page.file.src_uri == _API_INDEX_PAGE:
        links = [f"- [`{module}`](api/{module}.md)\n" for module in list_api_modules(docs_directory.parent)]
        markdown += "\n## Modules\n\n" + "".join(links)
    return markdown
