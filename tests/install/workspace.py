"""The workspace's members, as their pyproject.toml files describe them."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def read_pyproject(directory):
    return tomllib.loads((directory / "pyproject.toml").read_text("utf-8"))


WORKSPACE = read_pyproject(ROOT)["tool"]["uv"]["workspace"]
MEMBERS = {
    read_pyproject(path.parent)["project"]["name"]: path.parent
    for pattern in WORKSPACE["members"]
    for path in sorted(ROOT.glob(f"{pattern}/pyproject.toml"))
}
VERSION = read_pyproject(ROOT)["project"]["version"]
METADATA_HOOK_CONFIG = read_pyproject(ROOT)["tool"]["hatch"]["metadata"]["hooks"]["custom"]
EXTRAS = {
    extra: [member.partition("[")[0] for member in members] for extra, members in METADATA_HOOK_CONFIG["extras"].items()
}
DEFAULT_MEMBERS = {
    name for name, directory in MEMBERS.items() if str(directory.relative_to(ROOT)) in METADATA_HOOK_CONFIG["default"]
}
EXAMPLES = sorted(path.parent for path in ROOT.glob("contrib/*/pyproject.toml"))
