"""Community routing policies, and the limits that no policy can exceed."""

import re
from pathlib import Path

import pytest

from allbeads.protocols.agents import MAX_ATTEMPTS
from allbeads_agents.selection import select_usable_providers
from tests.kernel.conftest import install  # noqa: F401
from tests.relay.helpers import RelayHarness, build_failure_script

POLICY_TEMPLATE = """
from allbeads.protocols.agents import Route, RoutingPolicy

class Replacement:
    def select_providers(self, request):
        return Route({names})

    def handle_failure(self, failure):
        return {action!r}

@hookimpl
def ab_routing_policies():
    return [RoutingPolicy("replacement", 20, lambda inner: Replacement())]
"""


@pytest.fixture
def install_policy(install):  # noqa: F811
    def install_policy(source):
        install("policy", source, routing=["policy"])

    return install_policy


def select_names(harness, *names, **options):
    providers, _ = select_usable_providers(harness.user.host(), "work", names, **options)
    return [provider.name for provider in providers]


def test_default_policy_prefers_previous_provider(harness):
    for name in ("one", "two", "three"):
        harness.add_script("true", name=name)
    assert select_names(harness, "one", "two", "three", previous_provider="two") == ["two", "one", "three"]


def test_documented_policy_wraps_default_policy(harness, install_policy):
    docs = (Path(__file__).parents[2] / "docs/providers.md").read_text()
    install_policy(re.search(r"```python\n(.*?)```", docs, re.S)[1])
    harness.add_script("true", name="large", strong=True)
    harness.add_script("true", name="small")
    assert select_names(harness, "large", "small") == ["small", "large"]
    assert select_names(harness, "large", "small", previous_provider="large") == ["large", "small"]


def test_policy_cannot_add_provider(harness, install_policy):
    install_policy(POLICY_TEMPLATE.format(names=["disallowed", "unlisted", "keyless", "TWO", "two"], action="hand-off"))
    for name in ("one", "two", "disallowed", "unlisted"):
        harness.add_script("true", name=name)
    harness.config["contexts"]["work"]["providers"] = ["one", "two", "unlisted", "keyless"]
    harness.add_script("true", {"token_env": "UNSET_KEY"}, name="keyless")
    assert select_names(harness, "disallowed", "keyless", "one", "two") == ["two"]
    assert harness.select_usable_providers("disallowed", "keyless", "one", "two")[1] == {
        "disallowed": "`contexts.work.providers` does not allow it",
        "keyless": "$UNSET_KEY is not set",
        "one": "a routing plugin skipped it",
    }


def test_broken_policy_falls_back_to_default(harness, install_policy):
    install_policy("raise RuntimeError('broken')")
    for name in ("one", "two"):
        harness.add_script("true", name=name)
    assert select_names(harness, "one", "two", previous_provider="two") == ["two", "one"]


@pytest.mark.parametrize(("action", "expected_attempts"), [("hand-off", 1), ("retry", MAX_ATTEMPTS)])
def test_policy_controls_order_and_retries_of_run(user, install_policy, action, expected_attempts):
    project = RelayHarness(user)
    project.set_provider("second", coder=build_failure_script("service"))
    install_policy(POLICY_TEMPLATE.format(names=["second", "first"], action=action))
    project.run_relay("run")
    assert (project.count_turns("coder", "second"), project.count_turns("coder", "first")) == (expected_attempts, 1)


def test_run_hands_off_without_retry_when_routing_is_disabled(user):
    project = RelayHarness(user)
    project.set_provider("first", coder=build_failure_script("service"))
    user.json("plugins", "disable", "routing")
    project.run_relay("run")
    assert (project.count_turns("coder", "first"), project.count_turns("coder", "second")) == (1, 1)
