"""The wizard, the doctor check and context isolation."""

import pytest

from tests.github.fake_server import TOKEN
from tests.github.sync_harness import API


def run_init(harness, *settings):
    harness.add_checkout("api")
    flags = [argument for setting in (f"github.url={harness.fake.url}", *settings) for argument in ("--set", setting)]
    return harness.user.run("init", "--yes", "--scan", harness.user.home, "--context", "work", *flags)


def test_wizard_verifies_token_of_new_context(harness, fake):
    fake.create_issue(API, "One")
    assert run_init(harness, "github.token_env=WORK_GITHUB", "github.issues=api").code == 0
    assert len(fake.requests) == 1
    harness.run_sync()
    assert harness.find_bead("One")


def test_wizard_writes_nothing_with_invalid_token(harness):
    harness.user.env["WORK_GITHUB"] = "expired"
    result = run_init(harness, "github.token_env=WORK_GITHUB")
    assert result.code == 1 and "authentication failed" in result.err
    assert not harness.user.host().contexts


@pytest.mark.parametrize("is_same_host", [True, False])
def test_context_token_sent_only_to_its_host(harness, fake, is_same_host):
    host = fake.url.removeprefix("http://") if is_same_host else "git.corp.example"
    result = run_init(harness, "auth.strategy=gh_enterprise_token", f"auth.host={host}", "auth.token_env=WORK_GITHUB")
    assert (result.code == 0, len(fake.requests)) == (is_same_host, is_same_host), result
    assert is_same_host or "names no token" in result.err


def test_doctor_checks_connection(harness, fake):
    harness.configure_rigs()
    assert "GitHub answers for" in harness.user.run("doctor", "--json").out
    fake.hidden.add(API)
    result = harness.user.run("doctor", "--json")
    assert "has no repository acme/api" in result.out and TOKEN not in result.out + result.err


@pytest.mark.parametrize("verb", ["status", "pull", "push", "sync"])
def test_other_context_is_isolated(harness, fake, verb):
    harness.add_checkout("diary")
    harness.configure_rigs(settings="[contexts.home]\nrigs.diary.path = '~/diary'")
    fake.create_issue(API, "Secret plan")
    harness.user.env["AB_CONTEXT"] = "home"
    for flags in ((), ("--context", "work"), ("--rig", "api")):
        result = harness.user.run("github", verb, *flags)
        assert "acme" not in result.out + result.err
    assert not fake.requests and not harness.read_beads() and not harness.read_beads("diary")
