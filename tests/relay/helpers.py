"""A relay project whose agents are shell scripts that run in the real sandbox."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import tomlkit

from allbeads.testing import bead

SUCCESS_SCRIPT = """echo '{"status": "success", "summary": "Done by '"$NAME"'"}'"""
FIX_SCRIPT = f"echo fixed > app.txt; {SUCCESS_SCRIPT}"
CHECK_COMMAND = ["grep", "-q", "fixed", "app.txt"]


def build_report_script(status, summary="A summary", **fields):
    return f"cat <<'END'\n{json.dumps({'status': status, 'summary': summary, **fields})}\nEND\n"


def build_failure_script(reason, **fields):
    return build_report_script("provider-failure", reason=reason, **fields)


class RelayHarness:
    """The rig `app`, with the bead app-1. Its only gate requires the word "fixed" in app.txt."""

    def __init__(self, user, *beads, bd=None, name="app", context="work"):
        if not shutil.which("bwrap"):
            pytest.skip("Bubblewrap is not installed")
        self.user, self.name, self.context = user, name, context
        self.path = user.home / name
        self.bead_id = f"{name}-1"
        beads = beads or [bead(self.bead_id)]
        if bd:
            bd.create_store(name, *beads, context=context)
        else:
            user.add_rig(name, *beads, context=context)
            self.run_git("init", "-q")
        self.run_git("checkout", "-q", "-B", "main")
        self.run_git("config", "user.name", "Ann")
        self.run_git("config", "user.email", "ann@example.com")
        self.write_file(".gitignore", ".agents/\n.resources/\n")
        self.write_file(".resources/README.md", "")
        self.commit_files({"app.txt": "broken\n", "AGENTS.md": "Be kind.\n", ".gitignore": ".agents/\n.resources/\n"})
        self.run_git("add", ".beads")
        self.run_git("commit", "-qm", "The store", "--allow-empty", "--no-verify")
        self.adapter = {
            "name": name,
            "version": 1,
            "repository": {"baseBranch": "main"},
            "beads": {},
            "guidance": {"protectedLawFiles": ["AGENTS.md"]},
            "gates": {"routing": {"implementationDefault": ["tests"]}, "groups": {"tests": []}},
            "controlPlane": {"protectedPaths": [".github"]},
            "providers": {"providerOrder": ["first", "second"]},
            "riskClasses": {"normal-code": {"reviewVendors": 2}, "money-path": {"reviewVendors": 2}},
            "humanOnlyActions": [],
        }
        self.set_gates(tests=[{"name": "check", "command": CHECK_COMMAND}])
        self.set_provider("first")
        self.set_provider("second")

    def run_git(self, *arguments, cwd=None):
        argv = ["git", *map(str, arguments)]
        result = subprocess.run(
            argv, cwd=cwd or self.path, env=self.user.env, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def write_file(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def commit_files(self, files):
        for name, text in files.items():
            self.write_file(name, text)
        self.run_git("add", *files)
        self.run_git("commit", "-qm", "By hand", "--no-verify")

    def write_adapter(self):
        self.write_file(".agents/agent-relay/adapter.json", json.dumps(self.adapter))

    def set_gates(self, routing=(), **groups):
        self.adapter["gates"]["routing"].update(routing)
        self.adapter["gates"]["groups"].update(groups)
        self.write_adapter()

    def set_provider(self, name, coder=FIX_SCRIPT, reviewer=SUCCESS_SCRIPT, planner=SUCCESS_SCRIPT, vendor=None):
        """Each script finds its prompt in ~/prompt, and the number of its turn in $TURN."""
        start = f"NAME={name}; cat > ~/prompt; echo >> ~/turns; TURN=$(wc -l < ~/turns)"
        roles = f"coder) {coder}\n;; reviewer) {reviewer}\n;; planner) {planner}\n;;"
        config = Path(self.user.host().paths.config)
        document = tomlkit.parse(config.read_text())
        table = {"kind": "command", "argv": ["sh", "-c", f"{start}; case $AB_ROLE in {roles} esac"]}
        document.setdefault("providers", {})[name] = table | {"vendor": vendor or name}
        config.write_text(tomlkit.dumps(document))

    def run_relay(self, verb, *arguments, expected_exit_code=0):
        result = self.user.run("--json", "relay", verb, self.bead_id, *arguments)
        assert result.code == expected_exit_code, result
        return result.json

    @property
    def bead(self):
        return self.user.json("show", self.bead_id)

    @property
    def run_directory(self):
        return Path(self.user.host().paths.state, "relay", "runs", self.context, self.name, self.bead_id)

    def delete_checkpoint_logs(self):
        for directory in (".agents/agent-relay/state", ".git/allbeads-ledgers"):
            shutil.rmtree(self.path / directory, ignore_errors=True)

    def read_prompt(self, role, name):
        return (self.run_directory / "homes" / f"{role}-{name}" / "prompt").read_text()

    def count_turns(self, role, name):
        turns = self.run_directory / "homes" / f"{role}-{name}" / "turns"
        return len(turns.read_text()) if turns.exists() else 0

    def snapshot_checkout(self):
        """Return the state of the main checkout, apart from the files that the supervisor writes."""
        supervisor_directories = (".git", ".beads", ".agents")
        paths = [
            path for path in self.path.rglob("*") if path.relative_to(self.path).parts[0] not in supervisor_directories
        ]
        paths += [self.path / ".git/config", *(self.path / ".git/hooks").iterdir()]
        return self.run_git("rev-parse", "main"), {path: path.read_bytes() for path in paths if path.is_file()}
