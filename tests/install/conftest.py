"""Fixtures shared by the installation tests."""

from tests.install.wheels import wheelhouse  # noqa: F401
