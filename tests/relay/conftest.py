import pytest

from tests.relay.helpers import RelayHarness


@pytest.fixture
def app(user):
    return RelayHarness(user)
