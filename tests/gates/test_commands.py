"""A project's commands as gates, with and without a sandbox."""

import sys
from functools import partial

import pytest
import trio

from allbeads_gates import commands
from tests.sandbox.environment import SandboxEnvironment, create_symlink, write_file


@pytest.fixture(params=["bubblewrap", "none"])
def environment(user, request):
    return SandboxEnvironment(user, request.param)


def run_command(environment, *argv, **options):
    return trio.run(partial(commands.run_gate_command, environment.host, environment, argv, **options))


def test_exit_code_determines_verdict(environment):
    write_file(environment.worktree_path / "web/name", "web")
    assert run_command(environment, "cat", "name", "-", cwd="web") == ("passed", "web")
    verdict = run_command(environment, "sh", "-c", r"printf '\033[31mall passed\033[0m\377\r\n' >&2; exit 3")
    assert verdict == ("failed", "all passed\ufffd\nsh exited with 3.")


def test_start_failure_is_cannot_run(environment):
    create_symlink(environment.worktree_path / "out", environment.user.home)
    for argv in (["absent"], ["./main.py"], ["a\0b"], []):
        assert run_command(environment, *argv).status == "cannot-run", argv
    for cwd in ("absent", "..", "out", "/"):
        assert run_command(environment, "true", cwd=cwd).status == "cannot-run", cwd
    assert run_command(environment, sys.executable, "absent.py").status == "failed"


@pytest.mark.parametrize("prelude", ["", "exec >&- 2>&-;"])
def test_command_stopped_at_timeout(environment, prelude):
    verdict = run_command(environment, "sh", "-c", f"{prelude} sleep 20", timeout=0.3)
    assert verdict == ("failed", "sh was stopped after 0.3 s.")


def test_background_process_does_not_block_gate(environment):
    assert run_command(environment, "sh", "-c", "sleep 20 & echo done", timeout=10) == ("passed", "done")


def test_command_stopped_at_output_limit(environment, monkeypatch):
    monkeypatch.setattr(commands, "MAX_OUTPUT_BYTES", 2 << 20)
    verdict = run_command(environment, "yes")
    assert verdict.status == "failed"
    assert verdict.evidence.endswith("yes was stopped after 2 MiB of output.")
    assert len(verdict.evidence) < 8200


def test_evidence_is_redacted_output_tail(environment):
    evidence = run_command(environment, "sh", "-c", "seq 100000; echo AKIA''Q7RT2LMN4PZX9WVB; echo last").evidence
    assert evidence.startswith("(earlier output left out)")
    assert evidence.endswith("100000\n(a line with an AWS key was masked)\nlast")
