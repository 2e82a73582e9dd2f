"""The test kit's pytest fixtures. Enable them with `addopts = "-p allbeads.testing.fixtures"`."""

from pathlib import Path

import pytest

from allbeads.host import Host
from allbeads.model import Rig
from allbeads.testing.samples import PlainWorkplace
from allbeads.testing.user import User

pytest.register_assert_rewrite("allbeads.testing.conformance")


@pytest.fixture
def user(tmp_path: Path) -> User:
    """A `User` with an empty home directory, who runs `ab` with the installed plugins."""
    return User(tmp_path / "home")


@pytest.fixture
def rig(user: User) -> Rig:
    """The rig `api` in the context `work`, with an empty store. This overwrites the user's config."""
    user.write_store("api")
    user.write_config('[contexts.work]\nrigs.api = { path = "~/api" }\n')
    return Rig("work", "api", str(user.home / "api"))


@pytest.fixture
def host(user: User, rig: Rig) -> Host:
    """A host for `user` and `rig`. It caches the config, so call `user.host()` after changing that."""
    return user.host()


@pytest.fixture
def workplace(user: User, rig: Rig, tmp_path: Path) -> PlainWorkplace:
    """An empty, unsandboxed worktree of `rig`, for testing a gate or a provider."""
    (tmp_path / "worktree").mkdir()
    return PlainWorkplace(rig, str(tmp_path / "worktree"), str(tmp_path / "agent-home"), user.env["PATH"])
