"""A harness with a git rig and the four standard roles, whose providers are shell scripts in the real sandbox."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import tomlkit

from allbeads.testing import bead
from allbeads_ask.history import events
from allbeads_ask.roles.loader import load_role
from allbeads_ask.roles.project import AskProject
from allbeads_ask.scaffold import initialize_project

needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="Bubblewrap is not installed")

FILES = {
    "README.md": "# App\n\nKeeps notes in step.\n",
    "AGENTS.md": "Be kind.\n",
    "bdd/offline.feature": "Feature: Offline\n",
    "contracts/sync.md": "Retry three times.\n",
    "src/app.py": "RETRIES = 3\n",
    "tests/test_app.py": "def test_app(): ...\n",
}


def build_answer_script(answer, **extra):
    """Return a provider script that reports `answer`."""
    return f"cat <<'END'\n{json.dumps({'answer': answer, **extra})}\nEND\n"


def build_failure_script(reason):
    """Return a provider script that reports a provider failure."""
    return f"cat <<'END'\n{json.dumps({'status': 'provider-failure', 'summary': 'No', 'reason': reason})}\nEND\n"


class AskHarness:
    """Creates a rig and makes it the user's working directory. Its only provider, `first`, answers "yes"."""

    def __init__(self, user, name="app", context="work", files=FILES, init=True):
        self.user = user
        self.name = name
        self.context = context
        self.path = user.cwd = user.home / name
        user.write_store(name, bead(f"{name}-1"))
        self.run_git("init", "-q", "-b", "main")
        user.json("rig", "add", self.path, "--context", context)
        for file, text in files.items():
            self.write_file(file, text)
        self.set_provider(
            "first", build_answer_script("yes", rationale="The contract says so.", refs=["contracts/sync.md"])
        )
        if init:
            initialize_project(self.project)

    @property
    def project(self):
        return AskProject.find_project(self.user.host(), self.name, self.context)

    def load_role(self, name):
        return load_role(self.project, name)

    def read_events(self, *types):
        return list(events.read_events(self.project, *types))

    def run_git(self, *arguments):
        argv = ["git", "-c", "user.name=Ann", "-c", "user.email=ann@example.com", *map(str, arguments)]
        completed = subprocess.run(argv, cwd=self.path, env=self.user.env, capture_output=True, text=True, check=False)
        assert completed.returncode == 0, completed.stderr
        return completed.stdout.strip()

    def write_file(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def read_file(self, name):
        return (self.path / name).read_text()

    def set_role_settings(self, role, **settings):
        """Replace values in a role's front matter, such as `escalates_to="architect"` or `code="R"`."""
        text = self.read_file(f"agents/{role}/AGENT.md")
        for key, value in settings.items():
            text, count = re.subn(rf"(?m)^( *{key}):.*$", rf"\1: {value}", text, count=1)
            assert count, key
        self.write_file(f"agents/{role}/AGENT.md", text)

    def set_provider(self, name, script, **table):
        """Add or replace a provider, and enable it in the context. The script gets its prompt in $PROMPT."""
        config = Path(self.user.host().paths.config)
        document = tomlkit.parse(config.read_text())
        argv = ["sh", "-c", f"PROMPT=$(cat); {script}"]
        document.setdefault("providers", {})[name] = {"kind": "command", "argv": argv, "vendor": name, **table}
        context = document["contexts"][self.context]
        context["providers"] = list(dict.fromkeys([*context.get("providers", []), name]))
        config.write_text(tomlkit.dumps(document))
