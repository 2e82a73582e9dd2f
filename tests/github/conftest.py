import pytest

from tests.github.fake_server import FakeGitHub
from tests.github.sync_harness import API, WEB, GitHubSyncHarness


@pytest.fixture
def fake():
    with FakeGitHub(API, WEB) as server:
        yield server


@pytest.fixture
def harness(user, fake):
    return GitHubSyncHarness(user, fake)
