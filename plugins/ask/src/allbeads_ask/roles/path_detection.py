"""Infers the initial paths.yaml from a repository's file names."""

import os
from pathlib import PurePosixPath

from allbeads.git import Git
from allbeads_ask.roles.project import AskProject

_DEFAULT_PATHS = frozendict(bdd="bdd", contracts="contracts", code="src", tests="tests")
_RESOURCES_BY_PRIORITY = ("tests", "contracts", "code", "bdd")
_CONTRACT_DIRECTORIES = ("contracts", "architecture", "adr", "adrs", "openapi", "proto")
_TEST_DIRECTORIES = ("tests", "test", "__tests__", "spec", "e2e")
_NON_CODE_DIRECTORIES = ("docs", "doc", "node_modules", "vendor", "venv")
_SOURCE_SUFFIXES = frozenset(
    {".py", ".js", ".jsx", ".mjs", ".ts", ".tsx", ".vue", ".svelte", ".go", ".rs", ".java", ".kt", ".scala"}
    | {".c", ".h", ".cc", ".cpp", ".hpp", ".cs", ".fs", ".rb", ".php", ".swift", ".m", ".dart", ".ex", ".erl"}
    | {".hs", ".clj", ".lua", ".zig", ".sh"}
)
_MAX_PATHS_PER_RESOURCE = 100


def detect_paths(project: AskProject) -> dict[str, list[str]]:
    """Return the likely paths of each resource, relative to the rig. No path is assigned to two resources."""
    role_directories = (project.agents_directory, project.shared_directory)
    excluded_prefixes = (".", *(os.path.relpath(path, project.rig.path) + "/" for path in role_directories))
    candidates: dict[str, set[str]] = {resource: set() for resource in _DEFAULT_PATHS}
    for name in _list_files(project):
        if not name.startswith(excluded_prefixes) and (match := _classify_file(PurePosixPath(name))):
            resource, path = match
            candidates[resource].add(path)

    assigned: set[str] = set()
    detected = {}
    for resource in _RESOURCES_BY_PRIORITY:
        paths = _select_outermost(candidates[resource] - assigned)
        if not paths and _DEFAULT_PATHS[resource] not in assigned:
            paths = [_DEFAULT_PATHS[resource]]
        detected[resource] = paths
        assigned.update(paths)
    return {resource: detected[resource] for resource in _DEFAULT_PATHS}


def _list_files(project: AskProject) -> list[str]:
    """Return the files that git does not ignore, except those whose names paths.yaml would reject."""
    git = Git.for_context(project.host, project.rig.context, project.rig.path, allow_drivers=True)
    output = git.run("ls-files", "-z", "--cached", "--others", "--exclude-standard").out
    return [name for name in os.fsdecode(output).split("\0") if name.isprintable() and set(name).isdisjoint("*?\\")]


def _classify_file(file: PurePosixPath) -> tuple[str, str] | None:
    """Return the resource that `file` probably belongs to, and the path to list for it."""
    if file.suffix == ".feature":
        return "bdd", str(file.parent if len(file.parts) > 1 else file)
    is_source = file.suffix in _SOURCE_SUFFIXES
    for depth, directory in enumerate(file.parts[:-1], 1):
        if directory.lower() in _TEST_DIRECTORIES and is_source:
            return "tests", "/".join(file.parts[:depth])
        if directory.lower() in _CONTRACT_DIRECTORIES and depth <= 2 and not is_source:
            return "contracts", "/".join(file.parts[:depth])
    if is_source and file.parts[0] not in _NON_CODE_DIRECTORIES:
        return "code", file.parts[0]
    return None


def _select_outermost(paths: set[str]) -> list[str]:
    outermost = [path for path in paths if paths.isdisjoint(map(str, PurePosixPath(path).parents))]
    return sorted(outermost, key=lambda path: (path.count("/"), path))[:_MAX_PATHS_PER_RESOURCE]
