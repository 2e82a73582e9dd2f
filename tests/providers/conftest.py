"""Fixtures for the providers' tests."""

import pytest

from tests.providers.harness import ProviderHarness


@pytest.fixture
def harness(user):
    return ProviderHarness(user)
