"""The repositories and beads that the documentation's examples use, and the setup that individual lines require.

Each page starts in ~/work/api, in a copy of this workspace. If a page names a new bead, add it to BEADS. If a line has
another precondition, add a step to SETUP_STEPS.
"""

import json
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import tomlkit

from allbeads.testing import User, bead
from tests.ask.helpers import build_answer_script
from tests.github import fake_server as github
from tests.github.fake_pulls import FakePulls
from tests.helpers import make_parent_edge
from tests.jira import fake_server as jira
from tests.relay.helpers import FIX_SCRIPT, SUCCESS_SCRIPT, build_report_script

BEADS = {
    "api": [
        *(bead("api-7hq"), bead("api-7"), bead("api-12")),
        *(bead("api-e1", issue_type="epic"), bead("api-e1.1", make_parent_edge("api-e1"))),
    ],
    "web": [bead("web-5ne", "external:api:api-7hq"), bead("web-b3r")],
    "auth": [bead("auth-k2f")],
    "app": [bead("app-12")],
}
FILES = {
    "README.md": "# API\n",
    "Makefile": "test:\n\tgrep -q fixed app.txt\n",
    "app.txt": "broken\n",
    "question.txt": "What ships first?\n",
    "contracts/sync.md": "Retry three times.\n",
    "src/auth/login.py": "# TODO: check the expiry\n",
}
_ASK_SCRIPT = f"""case $PROMPT in
*SQLite*) {build_answer_script("SQLite")};;
*) {build_answer_script("yes", refs=["contracts/sync.md"])};;
esac"""
_PLANNER_SCRIPT = build_report_script("success", children=[{"key": "ids", "rig": "api", "title": "Use the new ids"}])
_AGENT_SCRIPT = f"""PROMPT=$(cat)
case $AB_ROLE in
coder) {FIX_SCRIPT};;
planner) {_PLANNER_SCRIPT};;
ask) {_ASK_SCRIPT};;
*) {SUCCESS_SCRIPT};;
esac"""


class ExampleWorkspace(ExitStack):
    """A user's home directory for one page. Exiting the context stops the servers and roles that the page started."""

    def __init__(self, home):
        super().__init__()
        self.user = User(home)
        self.generated_ids = {}
        """Maps a placeholder id in a page to the id that was generated in this workspace."""
        self.api = self.user.cwd = home / "work/api"

    def build(self):
        home = self.user.home
        (home / ".gitconfig").write_text("[user]\nname = Ann\nemail = ann@example.com\n[init]\ndefaultBranch = main\n")
        for name, beads in BEADS.items():
            self.create_repository(f"work/{name}", *beads)
        # Scripted providers use the agents' names, so that no real agent CLI is started.
        agents = {
            name: {"kind": "command", "argv": ["sh", "-c", _AGENT_SCRIPT], "vendor": name}
            for name in ("claude", "codex")
        }
        work = {"rigs": {name: {"path": f"~/work/{name}"} for name in BEADS}, "providers": list(agents)}
        config = {"contexts": {"work": work, "personal": {}}, "providers": agents}
        self.user.write_config(tomlkit.dumps(config))
        self.user.json("config", "get", "version")
        return self

    def copy(self, home):
        shutil.copytree(self.user.home, home, symlinks=True)
        return ExampleWorkspace(home)

    def create_repository(self, directory, *beads):
        path = self.user.home / directory
        for name, text in FILES.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_text(text)
        if beads:
            self.user.write_store(directory, *beads)
        self.run_shell("git init -q --template= && git add . && git commit -qm Start", path)

    def expand_argument(self, argument):
        """Expand `~/` and placeholder ids in a documented argument."""
        return (
            f"{self.user.home}{argument[1:]}"
            if argument.startswith("~/")
            else self.generated_ids.get(argument, argument)
        )

    def run_shell(self, script, directory=None):
        subprocess.run(["sh", "-ec", script], cwd=directory or self.api, env=self.user.env, check=True)

    def run_ab(self, *lines):
        """Run each line as `ab LINE --json`, and return the last result."""
        return [self.user.json(*line.split()) for line in lines][-1]

    def update_context(self, **tables):
        path = Path(self.user.host().paths.config)
        config = tomlkit.parse(path.read_text()).unwrap()
        config["contexts"]["work"].update(tables)
        path.write_text(tomlkit.dumps(config))

    def set_up_relay(self, *lines):
        self.run_ab("relay init --providers claude,codex", "relay setup", *lines)

    def set_up_roles(self, *lines):
        self.callback(self.run_ab, "ask down --all")
        if lines:
            self.run_ab("ask init", *lines)

    def start_jira(self):
        server = self.enter_context(jira.serve_fake_jira(jira.FakeJira()))
        self.user.env["JIRA"] = jira.TOKEN
        self.update_context(
            jira={"url": server.url, "email": jira.EMAIL, "token_env": "JIRA", "project": "SEC", "rig": "app"}
        )

    def start_github(self):
        server = self.enter_context(github.FakeGitHub("acme/api"))
        self.user.env["GITHUB"] = github.TOKEN
        table = {"url": server.url, "token_env": "GITHUB", "issues": ["api"], "write_interval": 0}
        self.update_context(github=table | {"repos": {"api": "acme/api"}})

    def set_up_pull_requests(self):
        server = self.enter_context(FakePulls("acme/api", self.user.home / "api.git"))
        self.run_shell(
            f"git init -q --bare {server.bare}; git remote add origin {server.bare}; git push -q origin main"
        )
        self.user.env["GITHUB"] = github.TOKEN
        self.update_context(
            github={"url": server.url, "token_env": "GITHUB", "repos": {"api": server.repo}, "write_interval": 0}
        )
        self.set_up_relay("relay run api-7hq")

    def create_boss(self):
        self.run_ab("boss init ../boss --context work")
        self.append_bead("work/boss", bead("boss-k2f", issue_type="epic"))

    def send_mail_until(self, message_id, flags):
        """Send messages until one has the id `message_id`."""
        while self.run_ab(f"mail send --as ann@api --subject Hello {flags}")["id"] < message_id:
            pass

    def merge_run(self, bead_id):
        self.run_shell(f"git merge -q --no-edit {self.run_ab(f'relay status {bead_id}')['branch']}")

    def append_bead(self, store, record):
        with (self.user.home / store / ".beads/issues.jsonl").open("a") as file:
            print(json.dumps(record), file=file)


def _create_unregistered_repositories(workspace):
    workspace.create_repository("blog", bead("blog-1"))
    workspace.create_repository("src/site", bead("site-1"))
    workspace.create_repository("work/legacy")
    (workspace.user.home / ".ssh").mkdir()
    (workspace.user.home / ".ssh/work").touch(0o600)


SETUP_STEPS = {
    "docs/ask-history.md": {
        "": lambda workspace: workspace.set_up_roles("ask architect Why?"),
        "ask trace 3fa2c1": lambda workspace: workspace.generated_ids.update(
            {"3fa2c1": workspace.run_ab("ask architect How?")["id"][-6:]}
        ),
    },
    "docs/ask-roles.md": {"ask init --personas": ExampleWorkspace.create_boss},
    "docs/ask.md": {
        "": ExampleWorkspace.set_up_roles,
        "mail answer work/12": lambda workspace: workspace.send_mail_until(12, "--to human@localhost --type request"),
    },
    "docs/boss.md": {
        "create Use the": lambda workspace: workspace.append_bead("work/boss", bead("boss-k2f", issue_type="epic"))
    },
    "docs/configuration.md": {"": _create_unregistered_repositories},
    "docs/gates.md": {"": lambda workspace: workspace.set_up_relay("relay run api-12")},
    "docs/github.md": {"": ExampleWorkspace.start_github},
    "docs/janitor.md": {"": _create_unregistered_repositories},
    "docs/mail.md": {
        "mail read 12": lambda workspace: workspace.send_mail_until(12, "--to bo@web"),
    },
    "docs/mirror.md": {"": ExampleWorkspace.start_jira},
    "docs/planning.md": {"": ExampleWorkspace.create_boss},
    "docs/pull-requests.md": {"": ExampleWorkspace.set_up_pull_requests},
    "docs/relay.md": {"relay status": lambda workspace: workspace.merge_run("api-7hq")},
    "docs/setup.md": {"": _create_unregistered_repositories},
    "docs/swarm.md": {"": ExampleWorkspace.set_up_relay},
}
"""Steps by page and command prefix. Each runs before the first matching line; an empty prefix matches any line."""
