"""Every workspace member declares its dependencies and is covered by the root package and the import contracts."""

import ast
import configparser
import sys
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.install.workspace import EXTRAS, MEMBERS, METADATA_HOOK_CONFIG, ROOT, VERSION, read_pyproject

PACKAGES = {
    path.parent.name: name for name, directory in MEMBERS.items() for path in directory.glob("src/*/__init__.py")
}
NAMESPACE_PACKAGE = "allbeads_providers.kinds"
"""The providers' distributions have no top-level package, and each adds one module to this one."""


def get_requirements(name):
    project = read_pyproject(MEMBERS[name])["project"]
    optional = [text for extra in project.get("optional-dependencies", {}).values() for text in extra]
    return {
        canonicalize_name(requirement.name): requirement
        for requirement in map(Requirement, [*project["dependencies"], *optional])
    }


def find_imported_packages(directory):
    for path in directory.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


@pytest.fixture(scope="module")
def distributions_by_package():
    """Map every top-level package to the distributions that provide it."""
    installed = {package: set(map(canonicalize_name, names)) for package, names in packages_distributions().items()}
    return installed | {package: {name} for package, name in PACKAGES.items()}


@pytest.mark.parametrize("name", MEMBERS)
def test_every_import_is_declared(name, distributions_by_package):
    imported = set(find_imported_packages(MEMBERS[name])) - sys.stdlib_module_names
    declared = {name, *get_requirements(name)}
    assert "allbeads" in imported
    assert {package for package in imported if not distributions_by_package.get(package, set()) & declared} == set()


@pytest.mark.parametrize("name", MEMBERS)
def test_versions_match_and_siblings_are_pinned(name):
    assert read_pyproject(MEMBERS[name])["project"]["version"] == VERSION
    for sibling in get_requirements(name).keys() & MEMBERS.keys():
        assert str(get_requirements(name)[sibling].specifier) == f"=={VERSION}"


def test_version_has_local_suffix():
    assert VERSION.endswith("+src")


def test_every_member_is_installed_by_default_or_by_an_extra():
    installable = {*METADATA_HOOK_CONFIG["default"], *(directory for extra in EXTRAS.values() for directory in extra)}
    assert {ROOT / directory for directory in installable} == set(MEMBERS.values())
    assert read_pyproject(ROOT)["tool"]["uv"]["sources"].keys() == MEMBERS.keys()


def test_extras_include_required_members():
    """pip resolves a workspace member only through the path in the root package's requirements."""
    for extra in [[], *EXTRAS.values()]:
        selected = {
            read_pyproject(ROOT / directory)["project"]["name"]
            for directory in [*METADATA_HOOK_CONFIG["default"], *extra]
        }
        assert {
            dependency for name in selected for dependency in get_requirements(name) if dependency in MEMBERS
        } <= selected


def test_import_contracts_cover_every_member():
    contracts = configparser.ConfigParser()
    contracts.read(ROOT / ".importlinter")
    assert set(contracts["importlinter"]["root_packages"].split()) == {*PACKAGES, NAMESPACE_PACKAGE}
    assert set(contracts["importlinter:contract:kernel"]["forbidden_modules"].split()) == PACKAGES.keys() - {"allbeads"}
