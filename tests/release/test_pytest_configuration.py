"""The suite's own guards, checked by running pytest on generated tests with the project's configuration."""

import os
import subprocess
import sys

import pytest

from tests.install.workspace import ROOT
from tests.skip_summary import TOOLS, format_skip_summary

SKIPPED_TESTS = """
import pytest

@pytest.mark.parametrize("reason", ["tmux is not installed", "needs bwrap", "there is no /dev/full"])
def test_skipped_in_body(reason):
    pytest.skip(reason)

@pytest.mark.skipif(True, reason="Bubblewrap is not installed")
def test_skipped_by_marker():
    pass
"""
DEPRECATED_CALL = """
import warnings

def test_deprecated_call():
    warnings.warn_explicit("obsolete", DeprecationWarning, "example.py", 1, module={module!r})
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run(source, *arguments, **env):
        test_file = tmp_path / "test_generated.py"
        test_file.write_text(source)
        options = ["-c", ROOT / "pyproject.toml", "-p", "tests.conftest", "-p", "no:cacheprovider"]
        argv = [sys.executable, "-m", "pytest", *options, "--basetemp", tmp_path / "temp", *arguments, test_file]
        env |= {"PATH": str(tmp_path), "HOME": str(tmp_path)}
        return subprocess.run(argv, cwd=ROOT, env=env, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize("worker_count", ["0", "1"])
def test_output_ends_with_missing_programs_and_install_command(run_pytest, worker_count):
    result = run_pytest(SKIPPED_TESTS, "-n", worker_count)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.splitlines()[-6:] == [
        "Tests skipped for reasons other than a missing program:",
        "     1  there is no /dev/full",
        "Tests skipped because a program or schema is missing:",
        "     2  Bubblewrap",
        "     1  tmux",
        "Install the missing programs with: make test-tools",
    ]


def test_skips_fail_when_tests_must_run(run_pytest):
    result = run_pytest(SKIPPED_TESTS, AB_TESTS_MUST_RUN="1")
    assert result.returncode == 1
    assert "3 failed, 1 error" in result.stdout


def test_installed_program_is_not_reported_as_missing(tmp_path, monkeypatch):
    (tmp_path / "npm").touch(0o755)
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    assert format_skip_summary(["needs npm and bwrap"])[1:-1] == ["     1  Bubblewrap"]


def test_summary_is_empty_without_skips():
    assert format_skip_summary([]) == []


@pytest.mark.parametrize("script", ["scripts/install-test-tools.sh", ".ci/test-minimal"])
def test_script_handles_every_reported_program(script):
    lines = [line for line in (ROOT / script).read_text().splitlines() if not line.lstrip().startswith("#")]
    words = " ".join(lines).translate(str.maketrans(':/")', "    ")).split()
    assert {tool.program for tool in TOOLS if tool.program} - set(words) == set()


@pytest.mark.parametrize(("module", "exit_code"), [("allbeads.host", 1), ("allbeads_relay.api", 1), ("library", 0)])
def test_deprecation_warning_fails_only_in_first_party_module(run_pytest, module, exit_code):
    result = run_pytest(DEPRECATED_CALL.format(module=module))
    assert result.returncode == exit_code, result.stdout + result.stderr
    assert "DeprecationWarning: obsolete" in result.stdout
