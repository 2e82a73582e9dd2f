import json
import shutil
from pathlib import Path

import pytest

from allbeads_mirror import operations, sheriff_phase
from allbeads_mirror.engine.session import SyncOptions
from tests.mirror.fake_tracker import FakeSite, InMemorySource


class MirrorHarness:
    """Syncs one user's beads with a `FakeSite`."""

    def __init__(self, user, site):
        self.user, self.site, self.sources = user, site, [InMemorySource(site)]

    def create_host(self):
        host = self.user.host()
        host.mirrored = self.sources
        return host

    def try_sync(self, **options):
        return operations.sync_sources(self.create_host(), "mem", SyncOptions(**options))

    def run_sync(self, **options):
        result = self.try_sync(**options)
        assert result["problems"] == []
        return result["changes"]

    def get_status(self):
        return operations.status(self.create_host(), "mem")[0]

    def get_store_path(self, rig="app"):
        return self.user.home / rig / ".beads/issues.jsonl"

    def read_beads(self, rig="app"):
        return [json.loads(line) for line in self.get_store_path(rig).read_text().splitlines()]

    def find_bead(self, item_id):
        (record,) = (
            record for record in self.read_beads() if record.get("external_ref") == self.site.items[item_id].ref
        )
        return record

    def get_comment_text(self, item_id):
        return "\n".join(comment["text"] for comment in self.find_bead(item_id).get("comments", ()))

    def delete_state(self):
        shutil.rmtree(Path(self.create_host().paths.state, "mirror"))

    def assert_sync_is_noop(self):
        before = self.site.writes, self.get_store_path().read_bytes()
        assert self.run_sync() == self.run_sync(full=True) == []
        assert (self.site.writes, self.get_store_path().read_bytes()) == before


@pytest.fixture
def site():
    return FakeSite()


@pytest.fixture
def create_mirror(monkeypatch, site):
    for module in (operations, sheriff_phase):
        monkeypatch.setattr(module, "load_sources", lambda host, *_: host.mirrored)
    return lambda user: MirrorHarness(user, site)


@pytest.fixture
def mirror(user, create_mirror):
    user.add_rig("app")
    return create_mirror(user)
