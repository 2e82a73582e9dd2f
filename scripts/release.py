"""Prepare a checkout for publishing: `python scripts/release.py v0.1.0`. Do not commit its changes."""

import json
import sys
import tomllib
from pathlib import Path

_LOCAL_VERSION_SUFFIX = "+src"


def prepare_release(root: Path, tag: str) -> None:
    """Remove `+src` from every version and pin under `root`. Write nothing unless every version matches `tag`."""
    workspace = root / "pyproject.toml"
    members = tomllib.loads(workspace.read_text("utf-8"))["tool"]["uv"]["workspace"]["members"]
    paths = [workspace, *(path for member in members for path in sorted(root.glob(f"{member}/pyproject.toml")))]
    projects = {path: path.read_text("utf-8") for path in paths}
    versions = {path: tomllib.loads(text)["project"]["version"] for path, text in projects.items()}
    for path in root.glob("contrib/agent-plugin/.*-plugin/plugin.json"):
        versions[path] = json.loads(path.read_bytes())["version"]
    for path, version in versions.items():
        if tag != (expected := f"v{version.removesuffix(_LOCAL_VERSION_SUFFIX)}"):
            sys.exit(f"error: The tag is {tag}, but {path} requires {expected}.\nChange the version or the tag.")
    for path, text in projects.items():
        path.write_text(text.replace(tag[1:] + _LOCAL_VERSION_SUFFIX, tag[1:]), "utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    prepare_release(Path(__file__).resolve().parents[1], sys.argv[1])
