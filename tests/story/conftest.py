"""Fixtures shared with the swarm's tests."""

from tests.swarm.conftest import swarm  # noqa: F401
