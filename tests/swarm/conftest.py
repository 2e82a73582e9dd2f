import pytest

from tests.swarm.harness import SwarmHarness


@pytest.fixture
def swarm(user):
    harness = SwarmHarness(user)
    yield harness
    harness.stop_processes()
