"""`ask` applies the `[relay]` table and the rig's adapter while the relay plugin is disabled."""

import json

import pytest

from tests.ask.helpers import AskHarness, build_answer_script, needs_sandbox

pytestmark = needs_sandbox


@pytest.fixture
def harness(user):
    harness = AskHarness(user)
    harness.set_provider("second", build_answer_script("from second"))
    user.json("plugins", "disable", "relay", "swarm", "github", "--waive-guards")  # the last two require the relay
    return harness


def test_relay_sandbox_setting_applies(user, harness):
    user.json("config", "set", "relay.sandbox", "uninstalled")
    result = user.run("ask", "architect", "Why?", "--json")
    assert result.code
    assert "No installed plugin provides the sandbox `uninstalled`" in result.out


def test_adapter_provider_order_applies(user, harness):
    user.json("config", "unset", "contexts.work.providers")
    adapter = {"name": "app", "providers": {"providerOrder": ["second"]}}
    harness.write_file(".agents/agent-relay/adapter.json", json.dumps(adapter))
    assert user.json("ask", "architect", "Why?")["answer"] == "from second"
