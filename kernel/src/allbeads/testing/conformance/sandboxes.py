"""The conformance suite for sandboxes."""

import os
from pathlib import Path

import pytest

from allbeads.process import ProcessResult, run
from allbeads.protocols.sandboxes import Launch, Sandbox, Walls


def _run_script(sandbox: Sandbox, directory: Path, script: str, *args: str) -> ProcessResult:
    for name in ("agent", "work/fixed", "shown", "elsewhere"):
        (directory / name).mkdir(parents=True, exist_ok=True)
        (directory / name / "file").write_text(f"in {name}\n")
    readable = [str(directory / "work/fixed"), str(directory / "shown")]
    walls = Walls(str(directory / "agent"), [str(directory / "work")], readable, ["sh"], [str(directory / "elsewhere")])
    unconfined = Launch(
        ["sh", "-c", script, "sh", *args], {"PATH": os.defpath, "TOKEN": "hush-hush"}, str(directory / "work")
    )
    sandbox.check()
    launch = sandbox.wrap(unconfined, walls)
    assert not any("hush-hush" in argument for argument in launch.argv), "Anyone on the machine can read argv."
    return run(launch.argv, env=launch.env, cwd=launch.cwd, timeout=120)


class SandboxConformance:
    """Requires the fixture `sandbox`, which must be usable on this machine."""

    def test_argv_env_and_cwd_are_passed(self, sandbox: Sandbox, tmp_path: Path) -> None:
        result = _run_script(sandbox, tmp_path, 'printf "%s\\n" "$1" "$TOKEN" "$HOME" "$PWD"; exit 7', "a 'b' $c")
        assert result.text.splitlines() == ["a 'b' $c", "hush-hush", str(tmp_path / "agent"), str(tmp_path / "work")]
        assert result.code == 7

    def test_user_environment_not_inherited(
        self, sandbox: Sandbox, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        monkeypatch.setenv("OTHER_TOKEN", "not-for-agents")
        assert _run_script(sandbox, tmp_path, 'echo "[$OTHER_TOKEN]"').text == "[]"

    def test_permitted_writes_persist(self, sandbox: Sandbox, tmp_path: Path) -> None:
        assert _run_script(sandbox, tmp_path, 'cat ../shown/file > made && cp made "$HOME"').code == 0
        assert (tmp_path / "work/made").read_text() == (tmp_path / "agent/made").read_text() == "in shown\n"

    def test_isolation_is_enforced(self, sandbox: Sandbox, tmp_path: Path) -> None:
        result = _run_script(
            sandbox, tmp_path, "cat fixed/file ../elsewhere/file; echo x > fixed/new; echo x > ../shown/new"
        )
        assert "in work/fixed" in result.text
        if sandbox.isolates:
            assert "in elsewhere" not in result.text
            assert not list(tmp_path.rglob("new"))
