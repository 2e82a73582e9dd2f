import json

import pytest
import tomli_w

from tests.jira.fake_server import EMAIL, TOKEN, FakeJira, serve_fake_jira
from tests.jira.schemas import exchange_faults, require_schemas

both_deployments = pytest.mark.parametrize("jira", ["cloud", "data-center"], indirect=True)


@pytest.fixture
def jira(request):
    require_schemas()
    with serve_fake_jira(FakeJira(getattr(request, "param", "cloud") == "cloud", exchange_faults)) as fake:
        yield fake
    assert fake.schema_violations == []


class JiraSyncHarness:
    """A user whose rig `auth` mirrors the project SEC."""

    def __init__(self, user, jira):
        self.user, self.jira = user, jira
        self.store = user.write_store("auth")
        (self.store.parent / "config.yaml").write_text("issue-prefix: auth\n")
        self.rigs = {"auth": {"path": str(user.home / "auth")}}
        user.env["JIRA_TOKEN"] = TOKEN
        self.write_config()

    def write_config(self, **keys):
        table = {"url": self.jira.url, "token_env": "JIRA_TOKEN", "project": "SEC", "rig": "auth"}
        table |= ({"email": EMAIL} if self.jira.is_cloud else {}) | keys
        table = {key: value for key, value in table.items() if value is not None}
        self.user.write_config(tomli_w.dumps({"contexts": {"work": {"rigs": self.rigs, "jira": table}}}))

    def run_sync(self, *flags):
        return self.user.json("jira", "sync", *flags)

    def run_failing_command(self, verb="sync"):
        """Run a command that must fail, and return its output."""
        result = self.user.run("--json", "jira", verb)
        assert result.code == 1 and "Traceback" not in result.err, result
        return result.out

    @property
    def beads(self):
        return [json.loads(line) for line in self.store.read_text().splitlines()]

    def find_bead(self, issue):
        (record,) = (record for record in self.beads if record.get("external_ref") == f"jira:{issue['key']}")
        return record

    def run_bead_command(self, verb, issue, *flags):
        return self.user.json(*verb.split(), self.find_bead(issue)["id"], *flags)

    def get_comments(self, issue):
        return [comment["text"] for comment in self.find_bead(issue).get("comments", ())]


@pytest.fixture
def harness(user, jira):
    return JiraSyncHarness(user, jira)
