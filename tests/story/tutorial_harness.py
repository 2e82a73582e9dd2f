"""The tutorial's environment: five git remotes, fake JIRA and GitHub servers, and scripted agents."""

import re
import shlex
import tomllib
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import tomli_w

from tests.github import fake_server as github
from tests.github.fake_pulls import FakePulls
from tests.jira import fake_server as jira
from tests.jira.schemas import exchange_faults, require_schemas
from tests.relay.helpers import build_report_script
from tests.sheriff.remote_repositories import RemoteRepositories, build_manifest, run_git

TUTORIAL_PATH = Path(__file__).parents[2] / "docs" / "tutorial.md"
RIGS = ("api", "scripts", "web", "analytics")
PLANNED_CHILDREN = [
    {"key": "api", "rig": "api", "title": "Read users from DynamoDB", "description": "User ids become ULIDs."},
    {"key": "copy", "rig": "scripts", "title": "Copy the users table", "description": "It can be run twice."},
    {
        "key": "ui",
        "rig": "web",
        "title": "Accept the new ids",
        "description": "Old links still work.",
        "after": ["api"],
    },
]
PROPOSED_BEAD = (
    '{"rig": "analytics", "title": "Parse the new user ids", "description": "The nightly job casts ids to int."}'
)
AGENT_SCRIPT = f"""cat > ~/prompt
case $AB_ROLE in
planner) grep -q 'Migrate users' ~/prompt && grep -q 'Keep the API' ~/prompt || exit 1
{build_report_script("success", "The web app needs the new API. The copy stands alone.", children=PLANNED_CHILDREN)};;
coder) echo dynamodb > backend.txt
case $AB_BEAD in api-*) "$AB_TOOL" propose_bead '{PROPOSED_BEAD}' || exit 1;; esac
{build_report_script("success", "Users now come from DynamoDB.")};;
reviewer) {build_report_script("success", "It does what the bead asks.")};;
esac"""


def read_code_blocks(language):
    """Return the contents of the tutorial's fenced code blocks in `language`."""
    return re.findall(rf"^```{language}\n(.*?)^```", TUTORIAL_PATH.read_text(), re.M | re.S)


def mask_ids(command):
    """Replace generated bead ids and hashes in `command` with a placeholder."""
    return re.sub(r"\b(boss|api|scripts|web|analytics)-\w+|\b[0-9a-f]{8,}\b", r"\1-ID", command)


class TutorialHarness:
    """Runs the tutorial's commands and records them in `transcript`."""

    def __init__(self, user, remotes, jira_server, pulls):
        self.user = user
        self.remotes = remotes
        self.jira = jira_server
        self.pulls = pulls
        self.transcript = []

    def run_command(self, command):
        """Run a command line from the tutorial, assert that it succeeds, and return its stdout."""
        arguments = [argument.replace("~", str(self.user.home)) for argument in shlex.split(command)[1:]]
        run_ab = self.user.spawn if arguments[:2] == ["swarm", "patrol"] else self.user.run
        result = run_ab(*arguments)
        self.transcript.append((command, result.err + result.out))
        assert result.code == 0, result
        return result.out

    def configure(self):
        """Apply the tutorial's config, with the fake servers' URLs and the scripted provider."""
        path = Path(self.user.host().paths.config)
        config = tomllib.loads(path.read_text())
        [tutorial_config] = map(tomllib.loads, read_code_blocks("toml"))
        work = config["contexts"]["work"]
        work.update(tutorial_config["contexts"]["work"])
        work["jira"] |= {"url": self.jira.url, "email": jira.EMAIL}
        repos = {rig: fake.repo for rig, fake in self.pulls.items()}
        work["github"] |= {"url": self.pulls["api"].url, "repos": repos, "write_interval": 0}
        work["providers"] = ["mybot"]
        config["providers"] = {"mybot": {"kind": "command", "vendor": "acme", "argv": ["sh", "-c", AGENT_SCRIPT]}}
        config["swarm"] = {"min_free_gb": 0}
        self.user.env |= {work["jira"]["token_env"]: jira.TOKEN, work["github"]["token_env"]: github.TOKEN}
        path.write_text(tomli_w.dumps(config))

    def merge_on_github(self, rig):
        """Squash-merge the only pull request of `rig` on the fake server."""
        [pull] = self.pulls[rig].pulls
        assert self.pulls[rig]._handle_merge(SimpleNamespace(json={"merge_method": "squash"}), pull["number"])["merged"]

    def get_published_statuses(self, name):
        """Return the statuses of the beads on the remote `name`, skipping memories."""
        return [row["status"] for row in self.remotes.read_rows(name) if "id" in row]

    @property
    def pull_requests(self):
        """The state of each rig's pull request."""
        return {rig: pull["state"] for rig, fake in self.pulls.items() for pull in fake.pulls}


def _create_repositories(user, remotes):
    for rig in RIGS:
        store_files = {".beads/issues.jsonl": "", ".beads/config.yaml": f"issue-prefix: {rig}\n"}
        remotes.create_remote(
            rig, files={"Makefile": "test:\n\tgrep -q dynamodb backend.txt\n", "backend.txt": "sql\n", **store_files}
        )
    api_project = '<project name="api.git"><annotation name="allbeads.persona" value="backend"/></project>'
    boss_files = {
        "manifests/default.xml": build_manifest(api_project, *RIGS[1:]),
        "agents/personas/backend.md": "Keep the API stable.\n",
    }
    remotes.create_remote(
        "boss", files=boss_files | {".beads/issues.jsonl": "", ".beads/config.yaml": "issue-prefix: boss\n"}
    )
    run_git(user, user.home, "config", "--global", "user.name", "Ann")
    run_git(user, user.home, "config", "--global", "user.email", "ann@example.com")
    for name in ("boss", *RIGS):
        run_git(user, user.home, "clone", "-q", remotes.get_remote_path(name), f"work/{name}")


@contextmanager
def open_tutorial_harness(user, directory):
    """Yield a harness with running fake servers, then check that no JIRA request violated its schema."""
    require_schemas()
    remotes = RemoteRepositories(directory)
    _create_repositories(user, remotes)
    pulls = {rig: FakePulls(f"acme/{rig}", remotes.get_remote_path(rig)) for rig in RIGS}
    with jira.serve_fake_jira(jira.FakeJira(True, exchange_faults)) as jira_server, pulls["api"] as server:
        for fake in (pulls[rig] for rig in RIGS[1:]):
            fake.url, fake.schema_violations = server.url, server.schema_violations
            server.routes += fake.routes
            server.repos |= fake.repos
        yield TutorialHarness(user, remotes, jira_server, pulls)
    assert jira_server.schema_violations == []
