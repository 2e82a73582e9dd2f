"""A user whose rigs `api` and `web` are repositories on a fake GitHub."""

import json

from tests.github.fake_server import TOKEN

API, WEB = "acme/api", "acme/web"


class GitHubSyncHarness:
    def __init__(self, user, fake):
        self.user, self.fake = user, fake
        user.env["WORK_GITHUB"] = TOKEN

    def configure_rigs(self, *beads, rigs=("api",), settings=""):
        """Create and configure `rigs`, with `beads` in the first."""
        text = ""
        for rig in rigs:
            self.add_checkout(rig, *(beads if rig == rigs[0] else ()))
            text += f"[contexts.work.rigs.{rig}]\npath = '~/{rig}'\n"
        table = f"url = '{self.fake.url}'\ntoken_env = 'WORK_GITHUB'\nissues = {list(rigs)}\nwrite_interval = 0\n"
        return self.user.write_config(f"{text}[contexts.work.github]\n{table}{settings}\n")

    def add_checkout(self, rig, *beads):
        self.user.write_store(rig, *beads)
        git = self.user.home / rig / ".git"
        git.mkdir(exist_ok=True)
        (git / "config").write_text(f'[remote "origin"]\n\turl = {self.fake.url}/acme/{rig}.git\n')

    def run_sync(self, *arguments, verb="sync"):
        return self.user.json("github", verb, *arguments)

    def run_failing_sync(self, *arguments):
        """Run a sync that must fail, and return its output."""
        result = self.user.run("github", "sync", *arguments)
        assert result.code == 1, result
        return " ".join((result.out + result.err).split())

    def read_beads(self, rig="api"):
        return [json.loads(line) for line in self.get_store_path(rig).read_text().splitlines()]

    def get_store_path(self, rig="api"):
        return self.user.home / rig / ".beads" / "issues.jsonl"

    def find_bead(self, title, rig="api"):
        [record] = [record for record in self.read_beads(rig) if record["title"] == title]
        return record

    def get_edges(self, title):
        titles = {record["id"]: record["title"] for record in self.read_beads()}
        return {(edge["type"], titles[edge["depends_on_id"]]) for edge in self.find_bead(title).get("dependencies", ())}

    def get_comments(self, title, rig="api"):
        return [comment["text"] for comment in self.find_bead(title, rig).get("comments", ())]

    def assert_sync_is_noop(self):
        """Assert that another sync changes nothing on either side."""
        writes, stored = len(self.fake.write_requests), self.get_store_path().read_bytes()
        assert self.run_sync()["changes"] == []
        assert (len(self.fake.write_requests), self.get_store_path().read_bytes()) == (writes, stored)
