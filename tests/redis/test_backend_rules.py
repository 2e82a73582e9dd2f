"""The Postmaster's tests on Redis, except those that are slow, patch the clock or inspect the SQLite file."""

import inspect

import pytest

from tests.postmaster import test_locks, test_mail
from tests.redis.server import RedisServer, configure_rigs

_EXCLUDED_TESTS = ("concurrent_processes", "first_in_first_out", "damaged_or_newer", "is_escaped")
SHARED_TESTS = {
    name: test
    for module in (test_locks, test_mail)
    for name, test in vars(module).items()
    if name.startswith("test_") and list(inspect.signature(test).parameters) == ["user"]
    if not any(fragment in name for fragment in _EXCLUDED_TESTS)
}


@pytest.mark.parametrize("name", SHARED_TESTS)
def test_postmaster_test_passes_on_redis(user, tmp_path, name):
    with RedisServer(tmp_path / "server") as server:
        SHARED_TESTS[name](configure_rigs(user, server.render_config("work") + server.render_config("personal")))
    assert not list(user.home.glob("**/mail/*.sqlite"))
