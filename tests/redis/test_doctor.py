"""`ab doctor` on a Redis server."""

import pytest

from allbeads_postmaster.checks import ab_doctor_checks
from tests.redis.server import RedisServer, configure_rigs

NO_CONFIG = ("--rename-command", "CONFIG", "")


def run_mail_check(user, server):
    user.env["MAIL_PASSWORD"] = "secret"
    [check] = ab_doctor_checks(configure_rigs(user, server.render_config()).host())
    return list(check.run())


@pytest.mark.parametrize(
    ("options", "status", "expected_text"),
    [
        ((), "ok", "syncs every write"),
        (("--maxmemory-policy", "volatile-lru"), "ok", "evicts none"),
        (("--appendonly", "no"), "error", "does not persist"),
        (("--appendfsync", "everysec"), "error", "everysec"),
        (("--no-appendfsync-on-rewrite", "yes"), "error", "rewrites"),
        (("--maxmemory-policy", "allkeys-lru"), "error", "may evict"),
        (NO_CONFIG, "warning", "does not allow CONFIG"),
        (("--appendonly", "no", *NO_CONFIG), "error", "does not persist"),
        (("--rename-command", "INFO", "", *NO_CONFIG), "warning", "unknown"),
    ],
)
def test_durability_settings_diagnosed(user, tmp_path, options, status, expected_text):
    with RedisServer(tmp_path / "server", *options, password="secret") as server:
        [finding] = run_mail_check(user, server)
        assert server.execute_command("DBSIZE") == 0
    assert (finding.status, expected_text in finding.message) == (status, True)


def test_missing_password_and_unreachable_server_reported(user, tmp_path):
    with RedisServer(tmp_path / "server") as server:
        [finding] = run_mail_check(user, server)
        assert (finding.status, "sandboxed" in finding.message) == ("warning", True)
    [finding] = run_mail_check(user, server)
    assert (finding.status, "reached" in finding.message) == ("error", True)


def test_doctor_fails_without_persistence(user, tmp_path):
    user.env["PATH"] = ""  # so that the other checks find no program to run
    with RedisServer(tmp_path / "server", "--appendonly", "no") as server:
        result = configure_rigs(user, server.render_config()).run("doctor")
    assert (result.code, "appendonly yes" in result.out) == (1, True)
