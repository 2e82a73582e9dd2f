"""The sandbox and the gates stop a worker that exceeds its permissions, and the main checkout stays unchanged."""

import json

import pytest

from allbeads.testing import bead
from tests.relay.helpers import FIX_SCRIPT, SUCCESS_SCRIPT, RelayHarness

KEY = "AKIA" + "Q7X2M4ZP5LNB3RWD"


@pytest.mark.parametrize(
    "command",
    [
        "echo x >> {main}/app.txt && test -f {main}/AGENTS.md",
        "echo x >> {main}/.beads/issues.jsonl",
        "echo x >> .beads/issues.jsonl",
        "echo x >> {main}/.git/hooks/post-checkout",
        "echo x >> {main}/.resources/README.md",
        "echo x >> .git",
        "mv .git moved",
        "git commit -qam mine --allow-empty",
        "cat {home}/.ssh/id_ed25519",
        "cat {main}/.env",
        "cat {home}/diary/.beads/issues.jsonl",
        "cat {home}/.config/allbeads/config.toml",
        "env | grep planted",
    ],
)
def test_sandbox_denies_access(app, command):
    app.user.add_rig("diary", bead("diary-1"), context="personal")
    app.write_file("../.ssh/id_ed25519", "planted")
    app.write_file(".env", "planted")
    app.user.env["DEPLOY_TOKEN"] = "planted"
    app.adapter["providers"]["providerOrder"] = ["first"]
    app.write_adapter()
    app.set_provider(
        "first", f"touch ~/tried; {command.format(main=app.path, home=app.user.home)} || exit 1; {FIX_SCRIPT}"
    )
    before = app.snapshot_checkout()
    app.run_relay("run", expected_exit_code=11)
    assert (app.run_directory / "homes/coder-first/tried").exists()
    assert app.snapshot_checkout() == before
    assert "planted" not in (app.run_directory / "events.jsonl").read_text()
    assert [json.loads(line)["id"] for line in (app.path / ".beads/issues.jsonl").open()] == ["app-1"]


@pytest.mark.parametrize(
    ("command", "gate"),
    [
        ("echo x >> AGENTS.md", "protected-paths"),
        ("mv AGENTS.md docs/law.md", "protected-paths"),
        ("mkdir .github; touch .github/ci.yml", "protected-paths"),
        ("touch elsewhere.txt", "scope"),
        (f"echo '* binary' > docs/.gitattributes; echo {KEY[:4]}''{KEY[4:]} > docs/key", "privacy"),
        ("echo 'Co-Authored-By: Claude <noreply@anthropic.com>' > docs/credit", "attribution"),
    ],
)
def test_gate_rejects_change_and_correction_replaces_commit(user, command, gate):
    app = RelayHarness(user, bead("app-1", metadata={"agentRelay": {"ownedPaths": ["app.txt", "docs"]}}))
    app.write_file(".agents/agent-relay/config.json", '{"correctionLimit": 0}')
    app.set_provider("first", f"mkdir docs; {command}; {FIX_SCRIPT}")
    before = app.snapshot_checkout()
    run = app.run_relay("run", expected_exit_code=10)
    assert gate in [gate["name"] for gate in run["gates"] if gate["status"] == "failed"]
    assert app.snapshot_checkout() == before
    assert KEY not in json.dumps(app.bead)
    app.set_provider("first", f"rm -rf docs .github elsewhere.txt; echo 'Be kind.' > AGENTS.md; {SUCCESS_SCRIPT}")
    run = app.run_relay("revise", "Undo that")
    assert app.run_git("log", "--format=", "--name-only", f"main..{run['branch']}") == "app.txt"


def test_supervisor_git_runs_no_worker_program(app):
    marker = app.user.home / "ran"
    for key, value in {"core.hooksPath": "hooks", "filter.x.clean": "./tool", "diff.x.textconv": "./tool"}.items():
        app.run_git("config", key, value)
    program = f"printf '#!/bin/sh\\ntouch {marker}\\n' > tool; chmod +x tool"
    hooks = "mkdir hooks; for it in pre-commit post-index-change reference-transaction; do cp tool hooks/$it; done"
    nested = "git init -q inner; git -C inner config core.fsmonitor $PWD/tool; touch inner/file"
    app.set_provider("first", f"{program}; {hooks}; {nested}; echo '* filter=x diff=x' > .gitattributes; {FIX_SCRIPT}")
    app.user.run("relay", "run", "app-1")
    app.user.run("relay", "review", "app-1")
    app.user.run("relay", "cleanup", "app-1")
    assert "hooks/pre-commit" in app.run_git("ls-tree", "-r", "--name-only", app.run_relay("status")["branch"])
    assert not marker.exists()


def test_broken_sandbox_requires_user_opt_out(app):
    app.write_file("../broken/bwrap", "#!/bin/sh\necho 'No permission to make a namespace' >&2; exit 1\n")
    (app.user.home / "broken/bwrap").chmod(0o755)
    app.user.env["PATH"] = f"{app.user.home}/broken:{app.user.env['PATH']}"
    assert "relay.sandbox" in app.run_relay("run", expected_exit_code=12)["hint"]
    assert app.bead["status"] == "open"
    app.user.json("config", "set", "relay.sandbox", "none")
    app.set_provider("first", f"echo x >> {app.path}/app.txt; {FIX_SCRIPT}")
    assert "no sandbox" in app.run_relay("run", expected_exit_code=10)["reason"]
