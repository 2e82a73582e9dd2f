"""The detector for Node.js: the package manager, and the scripts of each package."""

import json
import os
import re

from allbeads_relay.project.detection.project_scan import GateGroup, ProjectScan, Table, get_table, join_path

_MANAGERS_BY_LOCKFILE = frozendict(
    {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lockb": "bun", "bun.lock": "bun", "package-lock.json": "npm"}
)
_GROUPS_BY_SCRIPT: frozendict[str, GateGroup] = frozendict(
    {
        "test": "tests",
        "lint": "checks",
        "typecheck": "checks",
        "type-check": "checks",
        "check-types": "checks",
        "format:check": "checks",
    }
)


def detect_node(scan: ProjectScan) -> None:
    """Add a gate for each test and check script, and an install step for each workspace that has dependencies."""
    for directory in scan.find_directories("package.json"):
        _detect_workspace(scan, directory)


def _detect_workspace(scan: ProjectScan, root: str) -> None:
    root_package = scan.read_table(root, "package.json", json.loads)
    locked_managers = [manager for name, manager in _MANAGERS_BY_LOCKFILE.items() if scan.has_file(root, name)]
    manager = locked_managers[0] if locked_managers else _get_declared_manager(root_package)
    scan.toolchains.append(f"node ({manager})")
    packages = {root: root_package}
    for directory in _find_members(scan, root, root_package):
        packages[directory] = scan.read_table(directory, "package.json", json.loads)
    has_gates = False
    for directory, package in packages.items():
        for script, group in _GROUPS_BY_SCRIPT.items():
            command = get_table(package, "scripts").get(script)
            if command and "no test specified" not in str(command):  # the placeholder of `npm init`
                scan.add_gate(group, script, directory, manager, "run", script)
                has_gates = True
    has_dependencies = any(
        get_table(package, key) for package in packages.values() for key in ("dependencies", "devDependencies")
    )
    if has_gates and has_dependencies:
        scan.add_install_step(root, *_build_install_command(scan, root, manager, is_locked=bool(locked_managers)))


def _get_declared_manager(package: Table) -> str:
    manager = str(package.get("packageManager")).partition("@")[0]
    return manager if manager in _MANAGERS_BY_LOCKFILE.values() else "npm"


def _build_install_command(scan: ProjectScan, root: str, manager: str, *, is_locked: bool) -> list[str]:
    if manager == "npm":
        return ["npm", "ci"] if is_locked else ["npm", "install", "--no-package-lock"]
    if not is_locked:
        return [manager, "install"]
    is_yarn_berry = manager == "yarn" and scan.has_file(root, ".yarnrc.yml")
    return [manager, "install", "--immutable" if is_yarn_berry else "--frozen-lockfile"]


def _find_members(scan: ProjectScan, root: str, root_package: Table) -> list[str]:
    """Return the directories of the workspace's other packages."""
    declared = get_table(root_package, "workspaces").get("packages") or root_package.get("workspaces")
    patterns = [str(pattern) for pattern in declared] if isinstance(declared, list) else []
    patterns += _read_pnpm_patterns(scan, root)
    if not patterns:
        return []
    package_directories = scan.find_directories("package.json", include_nested=True, include_samples=True)
    members = []
    for pattern in patterns:
        directory = join_path(root, pattern.removesuffix("*"))
        if re.search(r"[*?\[{!]", directory) or not re.fullmatch(r"[^*]*|(.*/)?\*", pattern):
            scan.notes.append(f"Skipped the workspace pattern `{pattern}`: only DIR and DIR/* are expanded.")
        elif pattern.endswith("*"):
            members += [path for path in package_directories if (os.path.dirname(path) or ".") == directory]
        elif directory in package_directories:
            members.append(directory)
    return [member for member in members if member != root]


def _read_pnpm_patterns(scan: ProjectScan, root: str) -> list[str]:
    text = scan.read_text(root, "pnpm-workspace.yaml")
    if re.search(r"^packages:[ \t]*[^\s#]", text, re.MULTILINE):
        scan.notes.append("Skipped `packages` in pnpm-workspace.yaml: only a list with one item a line is read.")
    block = re.search(r"^packages:.*\n((?:[ \t#\r-].*\n|\n)*)", text + "\n", re.MULTILINE)
    return re.findall(r"""^[ \t]*-[ \t]*['"]?([^'"\s#]+)""", block[1], re.MULTILINE) if block else []
