"""The detector for Python: the test runner, and a virtual environment where the system's Python is not enough."""

import os
import re
from contextlib import suppress

from allbeads.errors import AbError
from allbeads.process import run
from allbeads_relay.project.detection.project_scan import ProjectScan, Table, get_table

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "pytest.ini", "tox.ini")
_REQUIREMENTS_FILES = ("requirements.txt", "requirements-dev.txt", "requirements-test.txt")
_TEST_FILE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
_TEST_GROUPS = ("dev", "test", "tests")
"""The extras and dependency groups that tests conventionally need."""
_VENV_PYTHON = ".venv/bin/python"


def detect_python(scan: ProjectScan) -> None:
    """Add a test gate, and the install steps that it needs, for each Python project that has tests."""
    has_root_tests = any(re.fullmatch(r"(tests?/)?test_\w+\.py", path) for path in scan.paths)
    for directory in ["."] if has_root_tests else scan.find_directories(*_PROJECT_FILES):
        scan.toolchains.append("python")
        test_paths = [path for path in scan.list_files(directory) if _TEST_FILE.fullmatch(path)]
        # A Makefile's test target is more reliable than a detected command.
        if not test_paths or any(gate.command == ["make", "test"] for gate in scan.gates.get("tests", ())):
            continue
        if scan.has_file(directory, "uv.lock"):
            _add_uv_gates(scan, directory)
        elif scan.has_file(directory, "poetry.lock"):
            _add_poetry_gate(scan, directory, test_paths)
        else:
            _add_pip_gate(scan, directory, test_paths)


def _add_uv_gates(scan: ProjectScan, directory: str) -> None:
    pyproject = scan.read_table(directory, "pyproject.toml")
    lockfile = scan.read_text(directory, "uv.lock")
    flags = ["--all-packages"] if get_table(pyproject, "tool", "uv", "workspace") else []
    flags += [f"--group={name}" for name in _TEST_GROUPS if name in get_table(pyproject, "dependency-groups")]
    flags += [f"--extra={name}" for name in _list_test_extras(pyproject)]
    scan.add_install_step(directory, "uv", "sync", "--frozen", *flags)
    if 'name = "ruff"' in lockfile:
        scan.add_gate("checks", "ruff", directory, "uv", "run", "--no-sync", "ruff", "check")
    pytest_flags = [] if 'name = "pytest"' in lockfile else ["--with=pytest"]
    scan.add_gate("tests", "pytest", directory, "uv", "run", "--no-sync", *pytest_flags, "python", "-m", "pytest")


def _add_poetry_gate(scan: ProjectScan, directory: str, test_paths: list[str]) -> None:
    scan.add_install_step(directory, "poetry", "install", "--no-interaction")
    has_pytest = 'name = "pytest"' in scan.read_text(directory, "poetry.lock")
    runner = ["pytest"] if has_pytest else _build_unittest_arguments(scan, directory, test_paths)
    scan.add_gate("tests", runner[0], directory, "poetry", "run", "python", "-m", *runner)


def _add_pip_gate(scan: ProjectScan, directory: str, test_paths: list[str]) -> None:
    requirements = _list_pip_requirements(scan, directory)
    if not requirements and _has_system_pytest(scan):
        scan.add_gate("tests", "pytest", directory, "python3", "-m", "pytest")
    elif not requirements and _can_use_unittest(scan, directory, test_paths):
        arguments = _build_unittest_arguments(scan, directory, test_paths)
        scan.add_gate("tests", "unittest", directory, "python3", "-m", *arguments)
    else:
        scan.add_install_step(directory, "python3", "-m", "venv", ".venv")
        scan.add_install_step(directory, _VENV_PYTHON, "-m", "pip", "install", "--quiet", *requirements, "pytest")
        scan.add_gate("tests", "pytest", directory, _VENV_PYTHON, "-m", "pytest")


def _list_pip_requirements(scan: ProjectScan, directory: str) -> list[str]:
    """Return the arguments of `pip install` for what the project declares."""
    pyproject = scan.read_table(directory, "pyproject.toml")
    arguments = []
    for name in _REQUIREMENTS_FILES:
        if scan.read_text(directory, name).strip():
            arguments += ["-r", name]
    if _needs_editable_install(scan, directory, pyproject):
        extras = _list_test_extras(pyproject)
        arguments += ["-e", f".[{','.join(extras)}]" if extras else "."]
    for name in _TEST_GROUPS:
        group = get_table(pyproject, "dependency-groups").get(name)
        if isinstance(group, list):
            arguments += [requirement for requirement in group if isinstance(requirement, str)]
    return arguments


def _needs_editable_install(scan: ProjectScan, directory: str, pyproject: Table) -> bool:
    """Return whether the project is a package that has dependencies, or whose code tests cannot otherwise import."""
    if not ("project" in pyproject or "build-system" in pyproject or scan.has_file(directory, "setup.py")):
        return False
    setup_text = scan.read_text(directory, "setup.py") + scan.read_text(directory, "setup.cfg")
    has_src_layout = any(re.match(r"src/.*\.py$", path) for path in scan.list_files(directory))
    return bool(
        get_table(pyproject, "project").get("dependencies")
        or _list_test_extras(pyproject)
        or "install_requires" in setup_text
        or get_table(pyproject, "tool", "poetry")
        or (has_src_layout and "pythonpath" not in get_table(pyproject, "tool", "pytest", "ini_options"))
    )


def _list_test_extras(pyproject: Table) -> list[str]:
    return [name for name in _TEST_GROUPS if name in get_table(pyproject, "project", "optional-dependencies")]


def _can_use_unittest(scan: ProjectScan, directory: str, test_paths: list[str]) -> bool:
    """unittest ignores test functions, and discovers the tests of only one directory."""
    if len({os.path.dirname(path) for path in test_paths}) != 1:
        return False
    sources = (scan.read_text(directory, path) for path in test_paths)
    return all("unittest" in source and not re.search(r"pytest|^def test", source, re.MULTILINE) for source in sources)


def _build_unittest_arguments(scan: ProjectScan, directory: str, test_paths: list[str]) -> list[str]:
    start_directory = os.path.commonpath([os.path.dirname(path) for path in test_paths]) or "."
    arguments = ["unittest", "discover", "-s", start_directory, "-p", "*test*.py"]
    if scan.has_file(directory, f"{start_directory}/__init__.py"):
        arguments += ["-t", "."]
    return arguments


def _has_system_pytest(scan: ProjectScan) -> bool:
    """Check in isolated mode, since the sandbox has neither the user's site-packages nor their PYTHONPATH."""
    with suppress(AbError, OSError):
        return run(["python3", "-I", "-c", "import pytest"], env=scan.env, cwd="/", timeout=30).code == 0
    return False
