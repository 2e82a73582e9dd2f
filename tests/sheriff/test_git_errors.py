"""The error code of a git failure during an exchange, which scripts read from `--json` output."""

import pytest

from allbeads.errors import AbError
from allbeads_boss.git.repository import GitSession, Repository


def test_exchange_failure_has_git_code(user):
    user.add_rig("api")
    repository = Repository(GitSession(user.host()), "work", str(user.home / "api"), is_managed=False)
    with pytest.raises(AbError, match="git cat-file failed") as raised:
        repository.run_checked("cat-file", "-t", "missing")
    assert raised.value.code == "git"
