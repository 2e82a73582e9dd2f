"""A project that has no adapter yet, for the tests of the project commands."""

import json
import subprocess

import pytest

from allbeads.testing import bead

# A shell provider: it is on every PATH, and keeps the machine's own agent CLIs out of the tests.
PROVIDER_CONFIG = """
[providers.{name}]
kind = "command"
vendor = "{vendor}"
argv = ["sh", "-c", '''cat > "$HOME/prompt"; [ $AB_ROLE = coder ] && echo done > work.txt
echo '{{"status": "success", "summary": "Done."}}' ''']
"""


class ProjectHarness:
    """The rig `shop`: a git repository with three providers from two vendors."""

    def __init__(self, user):
        self.user = user
        self.root = user.home / "shop"
        vendors = {"one": "acme", "twin": "acme", "two": "zenith"}
        config = '[contexts.work]\nproviders = ["one", "twin", "two"]\n'
        user.write_config(
            config + "".join(PROVIDER_CONFIG.format(name=name, vendor=vendor) for name, vendor in vendors.items())
        )
        user.write_store("shop", bead("shop-1"))
        self.run_git("init", "-q", "-b", "main")
        self.commit_files({})
        user.json("rig", "add", self.root, "--context", "work")
        user.cwd = self.root
        self.adapter_file = self.root / ".agents/agent-relay/adapter.json"

    def run_git(self, *arguments):
        argv = ["git", "-c", "user.name=T", "-c", "user.email=t@example.com", *arguments]
        return subprocess.run(argv, cwd=self.root, env=self.user.env, check=True, capture_output=True, text=True).stdout

    def write_files(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text if isinstance(text, str) else json.dumps(text))

    def commit_files(self, files):
        self.write_files(files)
        self.run_git("add", ".")
        self.run_git("commit", "-q", "--allow-empty", "-m", "Add files")

    def run_relay(self, *arguments, code=0):
        result = self.user.run("--json", "relay", *arguments)
        assert result.code == code, result
        return result.json

    def get_error_text(self, *arguments, code=12):
        error = self.run_relay(*arguments, code=code)["error"]
        return f"{error['message']} {error['hint']}"

    @property
    def adapter(self):
        return json.loads(self.adapter_file.read_text())

    def update_adapter(self, part, **fields):
        adapter = self.adapter
        adapter[part] |= fields
        self.adapter_file.write_text(json.dumps(adapter))


@pytest.fixture
def project(user):
    return ProjectHarness(user)


@pytest.fixture
def initialized(project):
    project.run_relay("init")
    return project
