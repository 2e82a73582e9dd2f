"""Fixtures for the Boss, the Sheriff and its phases."""

import pytest

from allbeads.testing import bead
from tests.sheriff.remote_repositories import RemoteRepositories


@pytest.fixture
def remotes(tmp_path):
    return RemoteRepositories(tmp_path)


@pytest.fixture
def team(user):
    """A Boss and two rigs, all checkouts with no remote."""
    user.add_rig("api", bead("api-old", status="closed"))
    user.add_rig("web")
    user.json("boss", "init", "hq", "--context", "work")
    return user
