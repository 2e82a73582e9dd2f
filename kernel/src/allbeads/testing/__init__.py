"""The test kit for plugins. `fixtures` contains pytest fixtures, and `conformance` a test suite for each protocol."""

from allbeads.testing.samples import PlainWorkplace, provided, submission
from allbeads.testing.user import Result, User, bead

__all__ = ["PlainWorkplace", "Result", "User", "bead", "provided", "submission"]
